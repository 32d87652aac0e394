"""Engines: log Z, marginals, most probable states and samples."""
