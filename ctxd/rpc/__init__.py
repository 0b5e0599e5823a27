"""Servicers, converters and the error translator: the only code that serves gRPC."""
