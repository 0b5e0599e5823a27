"""How each provider turns a request into the text that its model reads."""
