"""The server behind E2B's code interpreter SDKs."""
