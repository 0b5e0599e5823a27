version: v2
clean: true
inputs:
  - directory: ../../protos
  # typescript.mk copies Google's file there.
  - directory: node_modules/.googleapis
    types: [google.rpc.ErrorInfo]
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: src/gen
    opt: [target=ts, import_extension=js]
