"""The results page and its HTTP API."""
