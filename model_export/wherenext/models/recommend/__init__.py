"""The Recommend task: CARAN and its baselines."""
