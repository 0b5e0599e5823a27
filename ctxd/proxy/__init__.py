"""The proxy: a front end that fits the requests of any SDK or agent on their way to a provider."""
