"""The `wherenext` command."""
