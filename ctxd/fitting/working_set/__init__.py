"""The working set: the text of the files in play, as the model's reads and edits have shown it."""
