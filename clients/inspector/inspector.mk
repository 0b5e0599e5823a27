INSPECTOR := clients/inspector
PAGE := ctxd/rpc/web/page
IN_INSPECTOR := cd $(INSPECTOR) && PATH="$$PWD/node_modules/.bin:$$PATH" && export PATH &&
# The page is bundled from the TypeScript client's source, so it needs that client's packages too.
WEB_READY := $(INSPECTOR)/node_modules/.ready clients/typescript/node_modules/.ready

.PHONY: browser bundle-web build-web lint-web test-web

$(INSPECTOR)/node_modules/.ready: $(INSPECTOR)/package-lock.json
	cd $(INSPECTOR) && npm ci --ignore-scripts
	touch $@

bundle-web: $(WEB_READY)
	$(IN_INSPECTOR) rm -rf build && cp -R static build && \
		$(PYTHON) ../../examples/sample.py > build/sample.json && \
		esbuild inspector=src/main.tsx inspector=src/styles/main.css --outdir=build \
		--bundle --minify --format=esm --target=es2022 --line-limit=1000 --log-level=warning

build-web: bundle-web
	mkdir -p $(PAGE) && cp $(INSPECTOR)/build/* $(PAGE)

lint-web: bundle-web
	$(IN_INSPECTOR) tsc && eslint && prettier --check .
	diff --recursive --brief $(INSPECTOR)/build $(PAGE) \
		|| { echo "The built page is out of date. Run: make build-web"; exit 1; }

# CHROMIUM names another browser than the one on PATH.
browser: $(READY)
	command -v "$${CHROMIUM:-chromium}" || { \
		[ "$$(id -u)" = 0 ] || sudo=sudo; \
		$$sudo apt-get update -qq && $$sudo apt-get install -qq --no-install-recommends chromium; }
	$(BIN)/pip install --quiet --constraint constraints.txt playwright==1.66.1

# It tests the page as it is committed.
test-web: browser
	$(BIN)/pytest --quiet -m web tests/web
