"""From a user's window to ranked places: shared by training, evaluation and serving."""
