VSCODE := clients/vscode
IN_VSCODE := cd $(VSCODE) && PATH="$$PWD/node_modules/.bin:$$PATH" && export PATH &&
# The extension is bundled from the TypeScript client's source.
VSCODE_READY := $(VSCODE)/node_modules/.ready $(NODE_READY)
FOR_VSCODE := --bundle --platform=node --target=node20 --external:vscode --log-level=warning

.PHONY: vsix lint-vscode test-vscode

$(VSCODE)/node_modules/.ready: $(VSCODE)/package-lock.json
	cd $(VSCODE) && npm ci --ignore-scripts
	touch $@

# The tests' own extension runs the manual's snippets.
$(VSCODE)/build/manual.ts: docs/vscode.md
	mkdir -p $(@D) && sed -n '/^```typescript$$/,/^```$$/{/^```/!p;}' $< > $@

vsix: $(VSCODE_READY) $(BUNDLE)
	$(IN_VSCODE) rm -rf dist && esbuild src/extension.ts --outdir=dist $(FOR_VSCODE) && \
		cp -RL ../../dist/ctxd dist && cp ../../$(PAGE)/NOTICE.md dist && \
		vsce package --no-dependencies --allow-missing-repository --out ../../dist/ctxd.vsix \
		--target "$$(node --print 'process.platform + "-" + process.arch')" > /dev/null

lint-vscode: $(VSCODE_READY) $(VSCODE)/build/manual.ts
	$(IN_VSCODE) tsc && eslint && prettier --check .

$(VSCODE)/build/author: $(VSCODE_READY) $(VSCODE)/build/manual.ts $(wildcard $(VSCODE)/test/* $(TYPESCRIPT)/src/*.ts)
	$(IN_VSCODE) esbuild test/author.ts --outdir=build/author $(FOR_VSCODE) && \
		cp test/manifest.json build/author/package.json && touch build/author

test-vscode: browser vsix $(VSCODE)/build/author
	scripts/with-code-server $(PYTEST) -m vscode tests/vscode
