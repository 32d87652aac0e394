"""The objects that a Python user holds."""
