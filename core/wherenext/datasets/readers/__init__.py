"""From a user's file, in any supported format, to checked items."""
