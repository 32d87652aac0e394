"""The command line. Every command is a thin call of the Python API."""

from mrfdsl.cli import fitting, querying, showing  # noqa: F401  (each adds its commands)
from mrfdsl.cli.shell import main

__all__ = ["main"]
