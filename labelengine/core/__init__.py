"""Records, drop reasons and box geometry."""
