"""The predicted cache read against the provider's, on recorded conversations and their own clocks.

The logs hold no markers. Their hosts marked the end of each request, so a request to Claude gets
one marker there, with the usual lifetime. Each turn's usage is recorded before the next turn.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Row, shared
from ctxd.caching.forecast import Forecast
from ctxd.caller import Caller
from ctxd.conversations.asks import Body, TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.home import Home
from ctxd.messages import jsonio
from ctxd.messages.dialects import ANTHROPIC, DIALECTS
from ctxd.settings.configuration import Configurations

TOLERANCE = 0.05
# So large that nothing is cut, as nothing was in the recordings.
_NO_CUT = Options(budget=100_000_000)


class Turn(NamedTuple):
    forecast: Forecast
    read: int
    is_first: bool

    @property
    def verdict(self) -> str:
        predicted, cold = self.forecast.split.read, self.forecast.cold
        if abs(predicted - self.read) <= TOLERANCE * self.read:
            return "predicted within 5%"
        if self.is_first:
            return "a first turn read what another conversation had cached"
        if predicted > self.read:
            return "read less, for a cause that the log does not show"
        if cold and cold.cause == "pause":
            is_whole = self.read >= (1 - TOLERANCE) * cold.tokens
            return f"{'all' if is_whole else 'a start'} of the prefix outlived a pause"
        return f"read more than predicted ({cold.cause if cold else 'warm'})"


def replayed(path: Path) -> Iterator[Turn]:
    dialect, reports = DIALECTS[path.parent.name], json.loads(path.read_bytes())
    body = json.loads(path.with_name(path.name.replace(".usage", "")).read_bytes())
    body |= {"cache_control": {"type": "ephemeral"}} if dialect is ANTHROPIC else {}
    key, report = dialect.history_key, reports[0]
    with tempfile.TemporaryDirectory() as home:
        engine = Engine(Configurations(Home(home)), Path(home, "db"), lambda: 1e9 + report["at"])
        for report in reports:
            sent = Body(jsonio.dumps(body | {key: body[key][: report["messages"]]}), dialect)
            fitted = engine.prepare(Caller(), "replay", TurnRequest(sent, _NO_CUT))
            yield Turn(fitted.outlook.forecast, report["cache_read"], report is reports[0])
            engine.record_usage(Caller(), "replay", jsonio.dumps(_usage(report)))
        engine.close()


def recorded() -> list[Path]:
    paths = sorted(shared("data/conversations").glob("*/*.usage.json"))
    return [path for path in paths if "cache_read" in json.loads(path.read_bytes())[0]]


def run() -> Iterator[Row]:
    verdicts = Counter(turn.verdict for path in recorded() for turn in replayed(path))
    for verdict, count in verdicts.most_common():
        name = f"{count:,} of {verdicts.total():,} turns: {verdict}"
        yield Row(name, 100 * count / verdicts.total(), "%")


def _usage(report: dict[str, Any]) -> dict[str, Any]:
    details = {"cached_tokens": report["cache_read"]}
    return {"prompt_tokens": report["input_tokens"], "prompt_tokens_details": details}
