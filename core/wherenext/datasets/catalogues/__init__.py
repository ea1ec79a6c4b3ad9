"""Published catalogues of places, each in its own schema."""
