"""Data folders: reading, converting, generating and publishing them."""
