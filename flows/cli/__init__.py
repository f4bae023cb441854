"""The `labelengine` command: subcommands and terminal output."""
