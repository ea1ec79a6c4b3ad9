"""From a window to a ranked list: shared by training, evaluation and serving."""
