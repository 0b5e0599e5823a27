"""The editor's side of the context: tracked files, edit history, rules and workflows."""
