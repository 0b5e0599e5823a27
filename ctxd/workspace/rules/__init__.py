"""Rules and workflows: the instructions that people keep in files."""
