"""From a user's queries to ranked phrases: shared by training, evaluation and serving."""
