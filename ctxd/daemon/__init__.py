"""The life cycle of the daemon process."""
