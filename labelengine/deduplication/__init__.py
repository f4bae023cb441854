"""Exact copies, redundant frames, copies of hold-out images, and splits without leakage."""
