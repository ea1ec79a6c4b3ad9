"""Tests through the API of embedded mode, by package."""
