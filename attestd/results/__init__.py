"""Stored test results: their status, their reviews and their statistics."""
