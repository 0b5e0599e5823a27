TYPESCRIPT := clients/typescript
NODE_READY := $(TYPESCRIPT)/node_modules/.ready
ERROR_DETAILS := $(TYPESCRIPT)/node_modules/.googleapis/google/rpc/error_details.proto
IN_TYPESCRIPT := cd $(TYPESCRIPT) && PATH="$$PWD/node_modules/.bin:$(abspath $(BIN)):$$PATH" && export PATH &&

.PHONY: build-typescript protos-typescript lint-typescript test-typescript

$(NODE_READY): $(TYPESCRIPT)/package-lock.json
	cd $(TYPESCRIPT) && npm ci --ignore-scripts
	touch $@

# From googleapis-common-protos, which the daemon writes its errors with.
$(ERROR_DETAILS): $(READY) $(NODE_READY)
	mkdir -p $(@D) && cp .venv/lib/python*/site-packages/google/rpc/$(@F) $@

# The package goes in dist/, which the examples import, and they and the tests in build/.
build-typescript: $(NODE_READY)
	$(IN_TYPESCRIPT) rm -rf dist build && tsc --project tsconfig.build.json && tsc

protos-typescript: $(ERROR_DETAILS)
	$(IN_TYPESCRIPT) buf generate

lint-typescript: $(ERROR_DETAILS) build-typescript
	$(IN_TYPESCRIPT) eslint && prettier --check .
	$(IN_TYPESCRIPT) buf generate --output build/fresh && diff --recursive --brief build/fresh/src/gen src/gen \
		|| { echo "The generated TypeScript is out of date. Run: make protos"; exit 1; }

test-typescript: $(READY) build-typescript
	$(IN_TYPESCRIPT) CTXD_HOME=$$(mktemp -d) && export CTXD_HOME && trap 'rm -rf "$$CTXD_HOME"' EXIT && \
		CTXD_ADDRESS= CTXD_EXECUTABLE="$(abspath $(BIN))/ctxd" node --test --test-reporter spec build/test/*.test.js
