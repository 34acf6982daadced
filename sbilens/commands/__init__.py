"""One function per command of the CLI."""
