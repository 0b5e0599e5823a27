PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest --quiet
FEATURES := tests/condense tests/offload tests/workspace

.PHONY: demo test lint protos bench
.PHONY: test-agents test-clients test-faults test-features test-install test-llm test-postgres test-replay test-service lint-clients protos-python protos-released

demo: $(READY)
	@$(BIN)/python -m examples.demo

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q ctxd
	touch $@

test: $(READY)
	$(PYTEST) --numprocesses 3 --dist worksteal $(addprefix --ignore ,$(FEATURES) tests/service)

test-features: $(READY)
	$(PYTEST) --numprocesses 3 --dist worksteal $(FEATURES)

test-service: $(READY)
	$(PYTEST) --numprocesses 3 --dist worksteal tests/service

test-replay: $(READY)
	$(PYTEST) --numprocesses 2 -m replay

test-faults: $(READY)
	$(PYTEST) --numprocesses 2 -m faults

test-install: $(READY)
	$(PYTEST) -m install

test-postgres: $(READY)
	scripts/with-postgres $(PYTEST) --numprocesses 2
	scripts/with-postgres $(PYTEST) -m faults

test-llm: $(READY) browser
	scripts/with-local-llm $(PYTEST) -m 'llm or hub'

test-agents: $(READY)
	scripts/with-test-agents $(PYTEST) --numprocesses 2 -m agents

test-clients: $(READY) test-typescript test-rust
	$(PYTEST) -m clients

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos
	$(BIN)/buf breaking protos --against protos/released.binpb
	$(BIN)/python scripts/generate_protos.py --check
	$(BIN)/python scripts/generate_api_docs.py --check

lint-clients: lint-typescript lint-web lint-rust lint-vscode

protos: protos-python protos-typescript protos-rust build-web

protos-python: $(READY)
	$(BIN)/python scripts/generate_protos.py
	$(BIN)/python scripts/generate_api_docs.py

# Run it for a release, so that `make lint` guards what the release added to the contract.
protos-released: $(READY)
	$(BIN)/buf build protos --exclude-source-info --output protos/released.binpb

# ONLY names benchmarks, as in `make bench ONLY="turns quality"`.
bench: $(READY)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m compileall -q ctxd
	$(BIN)/python -m benchmarks $(ONLY)

include clients/typescript/typescript.mk
include clients/inspector/inspector.mk
include clients/rust/rust.mk
include scripts/bundle/bundle.mk
include clients/vscode/vscode.mk
