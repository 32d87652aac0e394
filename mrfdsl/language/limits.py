"""The bounds that keep reading a model quick, and every walk of its tree within Python's stack."""

CHARACTERS = 5_000_000  # in a model's text
DEPTH = 100  # of brackets, and of operations within one another
EXPANSION = 20_000  # nodes that one use of a potential becomes
TOTAL_EXPANSION = 1_000_000  # nodes that all the uses in a model become
MISTAKES = 100  # reported at once
