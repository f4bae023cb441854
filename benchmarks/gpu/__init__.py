"""Checks of the CUDA paths that need no network, Prefect or pretrained weights."""
