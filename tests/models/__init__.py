"""Tests that train models."""
