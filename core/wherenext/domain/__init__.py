"""The rules of state and of privacy. Nothing here reads or writes anything."""
