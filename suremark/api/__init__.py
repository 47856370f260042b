"""The gRPC client, and the translation between the library's types and the messages."""
