"""Limits on input that the daemon and its clients share."""

MAX_REQUEST_BYTES = 64 * 2**20
# Of a history that is sent in pieces, or imported.
MAX_HISTORY_BYTES = 2**30
MAX_JSON_DEPTH = 200
# Of one JSON text, and fields of one protobuf message. It bounds the memory that parsing takes.
MAX_VALUES = 2_000_000
MAX_MESSAGES = 100_000
MAX_ID_LENGTH = 256
# JSON values in a saved conversation's file, as it has one on each line.
MAX_LOG_LINES = 500_000
MAX_REPLAYED_TURNS = 10_000
# Of the texts in one list of a host's conventions.
MAX_CONVENTIONS = 100
MAX_CONVENTION_LENGTH = 500

# The transport allows more than the daemon does, so that a request just past the limit gets ctxd's
# own error, and a reply has room for the body and its report.
MAX_FRAME_BYTES = 2 * MAX_REQUEST_BYTES
