"""The record: the message that takes the place of hidden steps."""
