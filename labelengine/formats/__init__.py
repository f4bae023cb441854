"""Label formats. Each module has the reader of one format, and the rule that detects it."""
