"""The lists of a place's page: where people go next, and what is similar. Neither needs a model."""
