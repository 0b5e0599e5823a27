version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
breaking:
  use:
    - FILE
  ignore_only:
    # `shorten_user_text` gained presence, which changes nothing on the wire.
    FIELD_SAME_CARDINALITY:
      - ctxd/v1/report.proto
