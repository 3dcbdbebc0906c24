"""Protocol v1 as the client sees it."""
