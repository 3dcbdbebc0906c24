"""Layers 5 and 6: scores from embedding models and judges."""
