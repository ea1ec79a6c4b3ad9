"""The API's methods, its gRPC client and server, and who may call them."""
