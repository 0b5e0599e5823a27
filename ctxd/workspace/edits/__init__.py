"""What the user has just edited, as context for a prompt."""
