"""Exact inference on discrete networks."""

from mrfdsl.inference.junction.tree import JunctionTree

__all__ = ["JunctionTree"]
