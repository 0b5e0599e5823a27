"""Serves browsers. `page` is built from clients/inspector by `make build-web`."""
