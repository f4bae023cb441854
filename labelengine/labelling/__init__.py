"""Proposing, classifying and filtering boxes. The model adapters are in `labelengine.models`."""
