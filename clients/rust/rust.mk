RUST := --quiet --manifest-path clients/rust/Cargo.toml

.PHONY: protos-rust lint-rust test-rust

protos-rust:
	cargo run $(RUST) --package ctxd-codegen

lint-rust:
	cargo fmt --manifest-path clients/rust/Cargo.toml --all --check
	cargo clippy $(RUST) --workspace --all-targets --all-features -- --deny warnings
	cargo run $(RUST) --package ctxd-codegen -- --check

test-rust: export CTXD_EXECUTABLE := $(abspath $(BIN)/ctxd)
test-rust: $(READY)
	cargo test $(RUST) --all-features
	clients/rust/tests/packaged.sh
