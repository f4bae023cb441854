"""Reads shards and builds augmented training batches."""
