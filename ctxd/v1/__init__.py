"""Generated from protos/ctxd/v1 by `make protos`."""
