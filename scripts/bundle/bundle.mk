BUNDLE := dist/ctxd/ctxd
PACKAGER := build/bundle/venv
BUNDLED := $(shell find ctxd scripts/bundle -type f ! -name '*.pyc')

.PHONY: bundle test-bundle

# An environment of its own keeps the tools for development out of the bundle.
$(PACKAGER)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(PACKAGER)
	$(PACKAGER)/bin/pip install --quiet --no-compile --constraint constraints.txt \
		--editable '.[huggingface,llm,mcp,ui]' pyinstaller
	touch $@

$(BUNDLE): $(PACKAGER)/.ready $(BUNDLED)
	$(PACKAGER)/bin/pyinstaller --noconfirm --log-level WARN --workpath build/bundle \
		scripts/bundle/ctxd.spec
	touch $@

dist/ctxd.tar.gz: $(BUNDLE)
	tar -czf $@ -C dist ctxd

bundle: dist/ctxd.tar.gz

test-bundle: $(READY) bundle build-typescript
	cargo build $(RUST) --example time_calls
	scripts/without-network $(PYTEST) -m bundle tests/test_bundle.py
