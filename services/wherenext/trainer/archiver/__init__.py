"""The archiver, which needs no torch. The trainer runs it first, too."""
