"""Other formats into traces."""
