"""Measures models beside the baselines, and reports it."""
