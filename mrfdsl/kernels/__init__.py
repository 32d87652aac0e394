"""The array-driven loops that every model shares."""
