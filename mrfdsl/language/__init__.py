"""From model text to a checked syntax tree."""

from mrfdsl.language.checker import read
from mrfdsl.language.program import Program
from mrfdsl.language.source import Source

__all__ = ["Program", "Source", "read"]
