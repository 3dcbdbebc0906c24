"""Which test files a change can affect."""
