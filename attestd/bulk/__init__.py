"""Evaluating recorded runs against a suite, with no test code."""
