"""Tests of installs, images and manifests."""
