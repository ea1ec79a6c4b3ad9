"""Tests that need no server and no training, by package."""
