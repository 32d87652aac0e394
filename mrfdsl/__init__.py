"""A small declarative language for Markov random fields."""
