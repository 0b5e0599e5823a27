"""Reads OpenTelemetry's standard variables, without importing it.

A daemon that starts on demand inherits its host's variables. So what ctxd cannot honour is a
warning, and does not keep it from starting.
"""

import logging
import os

from ctxd.rpc.core import Core
from ctxd.rpc.observer import Observer

log = logging.getLogger(__name__)


def observer_for(core: Core) -> Observer:
    metrics, traces = _exporters("METRICS"), _exporters("TRACES")
    if not (metrics or traces):
        return Observer()
    try:
        from ctxd.daemon.telemetry import Telemetry
    except ModuleNotFoundError:
        log.warning("Telemetry is off. Install ctxd with the extra: ctxd-daemon[telemetry]")
        return Observer()
    return Telemetry(core, metrics, traces)


def _exporters(signal: str) -> list[str]:
    if _variable("SDK_DISABLED") == "true":
        return []
    default = "otlp" if _otlp(signal, "ENDPOINT") else "none"
    names = {name.strip() for name in (_variable(f"{signal}_EXPORTER") or default).split(",")}
    usable = (
        {"console", "otlp"} if _otlp(signal, "PROTOCOL") in ("", "http/protobuf") else {"console"}
    )
    for name in sorted(names - usable - {"none"}):
        message = "%s are not sent to %s: ctxd has console, and otlp over http/protobuf"
        log.warning(message, signal.capitalize(), name)
    return sorted(names & usable)


def _otlp(signal: str, name: str) -> str:
    return _variable(f"EXPORTER_OTLP_{signal}_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
