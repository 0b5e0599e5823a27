"""Whole conversations and tenants: export, import, redaction, collection and erasure."""
