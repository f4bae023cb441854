"""Resolves targets to recipes, and reports the state of their sources."""
