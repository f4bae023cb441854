"""Resolves a build's inputs, runs its stages in order and publishes the corpus."""
