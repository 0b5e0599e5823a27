"""The Python client. It holds no context logic: every method is one call to the daemon."""
