"""Trained bundles, and the decisions about which of them serve."""
