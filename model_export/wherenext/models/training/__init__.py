"""Training and export, the same for every task and model."""
