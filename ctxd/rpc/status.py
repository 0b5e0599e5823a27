"""The one translation from ctxd's errors to the wire."""

from typing import Any

from google.rpc import code_pb2, error_details_pb2, status_pb2

from ctxd.contract import ERROR_DOMAIN
from ctxd.errors import CtxdError
from ctxd.messages.jsonio import well_formed

# Clients replace the status of a call whose trailers pass 8 KiB, and the message is sent twice.
_MAX_MESSAGE_BYTES = 1000
_MAX_DETAIL_BYTES = 120


def status_of(error: CtxdError) -> Any:
    """A `google.rpc.Status` with an `ErrorInfo`."""
    metadata = {name: _clipped(value, _MAX_DETAIL_BYTES) for name, value in error.details.items()}
    info = error_details_pb2.ErrorInfo(reason=error.reason, domain=ERROR_DOMAIN, metadata=metadata)
    message = _clipped(error.message, _MAX_MESSAGE_BYTES)
    status = status_pb2.Status(code=code_pb2.Code.Value(error.code), message=message)
    status.details.add().Pack(info)
    return status


def _clipped(text: str, size: int) -> str:
    return well_formed(text[:size]).encode()[:size].decode(errors="ignore")
