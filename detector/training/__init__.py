"""The training run: its directory, its processes and its steps."""
