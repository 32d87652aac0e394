"""Summaries, pictures and pages."""
