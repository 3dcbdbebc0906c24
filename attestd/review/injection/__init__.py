"""Finds instructions planted in a pull request for whatever model reads it."""
