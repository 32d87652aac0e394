"""Learners, and the optimisers and training loop that they share."""
