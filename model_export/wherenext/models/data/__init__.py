"""A dataset's events in flat columns, split for training and evaluation."""
