"""Who may call what, and how often: the same for gRPC and HTTP."""
