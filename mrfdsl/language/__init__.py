"""From model text to a checked syntax tree."""
