"""The Python client of attestd."""
