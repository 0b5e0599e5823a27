"""Counters of plain text, one module for each kind of vocabulary."""
