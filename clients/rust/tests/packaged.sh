#!/usr/bin/env bash
# Packages the crate, and runs its README's snippets from an empty project.
set -euo pipefail

crate=$(cd "$(dirname "$0")/.." && pwd)
ctxd=${CTXD_EXECUTABLE:-ctxd}
scratch=$(mktemp -d)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$crate/target} CARGO_PROFILE_DEV_DEBUG=false
export CTXD_HOME=$scratch/home CTXD_LISTEN=127.0.0.1:0
unset CTXD_ADDRESS
trap '"$ctxd" stop >/dev/null || true; rm -rf "$scratch"' EXIT

cd "$scratch"
cargo package --quiet --manifest-path "$crate/Cargo.toml" --allow-dirty --no-verify --target-dir built
tar -xzf built/package/ctxd-client-*.crate
unpacked=$(echo "$scratch"/ctxd-client-*)
cargo new --quiet --vcs none editor
cd editor

# Prints the README's Nth block in a language.
snippet() {
    awk -v fence="^\`\`\`$1" -v n="$2" '/^```$/ && seen == n { exit } seen == n; $0 ~ fence { seen++ }' \
        "$unpacked/README.md"
}

snippet sh 1 | sed "s|path/to/ctxd/clients/rust|$unpacked|" | CARGO_TERM_QUIET=true sh -e
snippet rust 1 >src/main.rs

token=$("$ctxd" access-tokens add editor)
cargo run --quiet | grep '^9 tokens'

# With an address in the environment, it needs no ctxd program.
address=$("$ctxd" status --json | sed -n 's/.*"listen_address": *"\([^"]*\)".*/\1/p')
CTXD_ADDRESS=$address CTXD_TOKEN=$token CTXD_EXECUTABLE=/no/ctxd cargo run --quiet | grep '^9 tokens'

snippet rust 2 >src/main.rs
cargo run --quiet | grep '^41 messages'

# With no runtime and no preserve_order, keys keep their order.
features=$(cargo tree --quiet --edges features --invert serde_json)
[[ $features == *float_roundtrip* && $features != *preserve_order* ]]
snippet rust 3 >src/main.rs
cargo run --quiet | grep '{"role":"user","content":"Hi"}.*Be brief.*"beta":{"z":1,"a":2}}$'
