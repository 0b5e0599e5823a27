"""Other libraries that shorten a request in OpenAI's chat format or Anthropic's."""

import functools
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Fit = Callable[[Json], Json]

_WITHOUT_NETWORK = Path(__file__).resolve().parents[1] / "scripts/without-network"
_HEADROOM_QUIET = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_BEACON": "off",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_HEADROOM = """
import json, logging, sys
import litellm.litellm_core_utils.default_encoding  # Points tiktoken at LiteLLM's vocabularies.
from headroom import compress

logging.disable(logging.WARNING)
for line in sys.stdin:
    result = compress(model="gpt-4o", kompress_model="disabled", **json.loads(line))
    assert result.tokens_before, "Headroom failed, and passed the messages on."
    print(json.dumps(result.messages), flush=True)
"""


def langchain_trim(budget: int, size: Callable[[Any], int]) -> Fit:
    """`trim_messages` chooses, by `size`. What it keeps is sent in the host's own spelling."""
    from langchain_core.messages import trim_messages

    def fit(body: Json) -> Json:
        whole: dict[str | None, Json] = {str(at): each for at, each in enumerate(body["messages"])}
        sizes = {id: size(entry) for id, entry in whole.items()}
        blank = {"content": "", "tool_call_id": ""}
        kept = trim_messages(
            [blank | {"role": _role(entry), "id": id} for id, entry in whole.items()],
            max_tokens=budget - size(body | {"messages": []}),
            token_counter=lambda messages: sum(sizes[each.id] for each in messages),
            include_system=True,
            # A provider refuses a history that opens with a tool's result.
            start_on=("human", "ai"),
        )
        return body | {"messages": [whole[each.id] for each in kept]}

    return fit


def _role(entry: Json) -> str:
    parts = entry["content"] if isinstance(entry.get("content"), list) else []
    return "tool" if any(part["type"] == "tool_result" for part in parts) else str(entry["role"])


@contextmanager
def headroom(python: str, budget: int) -> Iterator[Callable[[], Fit]]:
    """Each call of what it yields begins a conversation. `python` has `headroom-ai[proxy]`.

    As its documentation advises for a loop, what was sent before is frozen, for the cache's sake.
    Its model for prose is off, since that must be downloaded.
    """
    command = [str(_WITHOUT_NETWORK), python, "-c", _HEADROOM]
    with tempfile.TemporaryDirectory() as home:
        env = _HEADROOM_QUIET | {"HOME": home, "PATH": os.environ["PATH"]}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env, text=True) as worker:

            def fit(sent: list[Json], body: Json) -> Json:
                assert worker.stdout
                job = {
                    "messages": sent + body["messages"][len(sent) :],
                    "frozen_message_count": len(sent),
                    "model_limit": budget,
                }
                print(json.dumps(job), file=worker.stdin, flush=True)
                sent[:] = json.loads(worker.stdout.readline())
                return body | {"messages": list(sent)}

            yield lambda: functools.partial(fit, [])
