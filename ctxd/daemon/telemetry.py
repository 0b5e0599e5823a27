"""OpenTelemetry metrics and traces. Imported only when the environment asks for them.

The providers are not made global, so a library that traces its own requests exports nothing.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ctxd import __version__
from ctxd.condense.runs import RunName
from ctxd.contract import method_path
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Target
from ctxd.errors import CtxdError
from ctxd.fitting.outcome import Outcome
from ctxd.rpc.core import Core
from ctxd.rpc.observer import NOTABLE_CODES, Headers, Observer
from ctxd.store import statistics, tenants

_METRIC_EXPORTERS: dict[str, Callable[[], Any]] = {
    "otlp": OTLPMetricExporter,
    "console": ConsoleMetricExporter,
}
_SPAN_EXPORTERS: dict[str, Callable[[], Any]] = {
    "otlp": OTLPSpanExporter,
    "console": ConsoleSpanExporter,
}
_FLUSH_SECONDS = 2
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Telemetry(Observer):
    def __init__(self, core: Core, metrics: list[str], traces: list[str]) -> None:
        """`metrics` and `traces` name their exporters."""
        self._core = core
        own = Resource.create({"service.name": "ctxd", "service.version": __version__})
        resource = own.merge(OTELResourceDetector().detect())
        readers = [PeriodicExportingMetricReader(_METRIC_EXPORTERS[name]()) for name in metrics]
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self._tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in traces:
            self._tracers.add_span_processor(BatchSpanProcessor(_SPAN_EXPORTERS[name]()))
        self._tracer = self._tracers.get_tracer("ctxd", __version__) if traces else None
        self._propagator = TraceContextTextMapPropagator()

        meter = self._meters.get_meter("ctxd", __version__)
        self._duration = meter.create_histogram(
            "rpc.server.call.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        )
        self._turns = meter.create_counter("ctxd.turns", "{turn}")
        self._tokens = meter.create_counter("ctxd.turn.tokens", "{token}")
        meter.create_observable_gauge("ctxd.events", [partial(self._totals, "events")], "{event}")
        meter.create_observable_gauge(
            "ctxd.tokens.saved", [partial(self._totals, "tokens_saved")], "{token}"
        )
        self._condensations = meter.create_counter("ctxd.condensations", "{condensation}")
        core.engine.followers.append(self._count_turn)
        core.run_listeners.append(self._count_if_ended)

    def ended(
        self,
        method: MethodDescriptor,
        tenant: str,
        headers: Headers,
        seconds: float,
        code: str,
        reason: str,
    ) -> None:
        super().ended(method, tenant, headers, seconds, code, reason)
        name = method_path(method).removeprefix("/")
        attributes = {"rpc.method": name, "rpc.response.status_code": code, "ctxd.tenant": tenant}
        if reason:
            attributes["error.type"] = reason
        self._duration.record(seconds, attributes)
        if self._tracer:
            parent, now = self._propagator.extract(headers), time.time_ns()
            span = self._tracer.start_span(
                name, parent, SpanKind.SERVER, attributes, start_time=now - int(seconds * 1e9)
            )
            if code in NOTABLE_CODES:
                span.set_status(StatusCode.ERROR, reason)
            span.end(now)

    def _count_turn(self, snapshot: Snapshot, target: Target, outcome: Outcome) -> None:
        tenant = {"ctxd.tenant": snapshot.tenant}
        cut = bool(snapshot.last and snapshot.last.turn.cut)
        self._turns.add(1, tenant | {"ctxd.cut": cut})
        self._tokens.add(outcome.tokens_before, tenant | {"ctxd.kind": "history"})
        self._tokens.add(outcome.tokens, tenant | {"ctxd.kind": "sent"})
        self._tokens.add(outcome.cached_tokens, tenant | {"ctxd.kind": "cached"})

    def close(self) -> None:
        # Exporters retry a dead collector for far longer, and the next daemon is waiting.
        providers = (self._tracers, self._meters)
        flushes = [Thread(target=provider.shutdown, daemon=True) for provider in providers]
        for flush in flushes:
            flush.start()
        for flush in flushes:
            flush.join(_FLUSH_SECONDS)

    def _count_if_ended(self, name: RunName) -> None:
        if not ((run := self._core.summaries.runs.get(name)) and run.run_state.ended):
            return
        ended = run.run_state.condensation
        attributes: dict[str, str | bool] = {
            "ctxd.tenant": name.tenant,
            "ctxd.summariser": ended.summariser,
            "ctxd.state": ended.state.value,
            "ctxd.cached": ended.cached,
            "ctxd.fell_back": ended.fell_back,
        }
        self._condensations.add(
            1, attributes | ({"error.type": ended.reason} if ended.reason else {})
        )

    def _totals(self, field: str, _: object) -> Iterator[Observation]:
        totals = {}
        with suppress(CtxdError), self._core.engine.database.reading() as connection:
            totals = {
                name: statistics.totals(connection, name) for name in tenants.names(connection)
            }
        for tenant, kinds in totals.items():
            for kind, total in kinds.items():
                yield Observation(getattr(total, field), {"ctxd.tenant": tenant, "ctxd.kind": kind})
