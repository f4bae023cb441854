"""Average precision by several protocols, and overlap with the training data."""
