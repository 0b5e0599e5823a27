"""Stubs: the short texts that take the place of single blocks."""
