"""The stored corpus: its format, writing, publishing, reading and verification."""
