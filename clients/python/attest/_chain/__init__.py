"""The methods of an `expect()` chain, grouped by what they look at."""
