"""The log, the store and the archive."""
