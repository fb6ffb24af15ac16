"""The `paravec` command."""
