"""The Suggest task: HCA-RNN and its baselines."""
