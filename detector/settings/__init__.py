"""Training settings and the names of pretrained models. Imports no model library."""
