"""Real agents under `ctxd run`, on a task that is far longer than the window."""

import json
import os
import random
import re
import sys
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.agents import setups
from tests.proxy.hosts import RULE
from tests.proxy.provider import Provider, breaks
from tests.proxy.wires import Say

pytestmark = [pytest.mark.agents, pytest.mark.timeout(600)]

STEPS = int(os.environ.get("CTXD_TEST_STEPS", "100"))
# The window, and the lines of a part. The parts together are larger than the windows that the
# agents assume. Gemini CLI's stay under 256 KiB, past which it rewrites its own history every turn.
SIZES = {"gemini": (32_000, 20)}
USUAL_SIZE = (64_000, 160)
FACT = "the vault opens with 7391-heron"
WORDS = ("order", "invoice", "ledger", "region", "parcel", "clerk", "signal", "copper", "meadow")


def write_parts(folder, length):
    for part in range(STEPS):
        words = random.Random(part)
        lines = [" ".join(words.choices(WORDS, k=12)) for _ in range(length)]
        lines.insert(length // 2, FACT if part == 2 else "")
        (folder / f"part{part}.txt").write_text("\n".join(lines))


class Model:
    """It reads every part, and then looks up what the third one said."""

    def __init__(self):
        self.setup, self.turns, self.others = None, [], []

    def __call__(self, seen):
        if b"Read every part" not in seen.raw or not re.search(
            rb'"(tools|additional_tools)"', seen.raw
        ):
            self.others.append(seen)
            # Gemini CLI asks whether the model is going in circles.
            return Say('{"unproductive_state_analysis": "No.", "unproductive_state_confidence": 0}')
        self.turns.append(seen)
        step = len(self.turns) - 1
        return replace(self._answer(step, seen), id=f"call_{step:04}")

    def _answer(self, step, seen):
        if step < STEPS:
            return self.setup.shell(f"cat part{step}.txt")
        if step == STEPS and self.setup.mcp:
            return self.setup.mcp("context_grep", {"pattern": "vault opens"})
        if step == STEPS + 1:
            found = re.findall(r"\bm\d{6,}\.\d+", json.dumps(seen.history[-2:]))
            return self.setup.mcp("context_read", {"id": found[0] if found else "", "limit": 9000})
        return Say("All read.")


@pytest.mark.parametrize("agent", ["gemini", "claude", "opencode", "codex", "pi"])
def test_an_agent_finishes_a_long_task_in_a_small_window(agent, start, new_daemon, tmp_path):
    daemon, model = new_daemon(), Model()
    window, length = SIZES.get(agent, USUAL_SIZE)
    write_parts(tmp_path / "work", length)
    with Provider(window, model) as provider:
        setup = model.setup = getattr(setups, agent)(provider.url, f"Read every part. {RULE}")
        for name, text in setup.files.items():
            (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "home" / name).write_text(text)
        run = [sys.executable, "-m", "ctxd", "run", "--window", window, "--max-output", 4000, "--"]
        env = setup.env | {"CTXD_HOME": str(daemon.home.path)}
        done = start(*run, agent, *setup.arguments, env=env)

    turns = model.turns
    assert "All read." in done.stdout and len(turns) == STEPS + 1 + 2 * bool(setup.mcp)
    assert not [seen.refusal for seen in provider.seen if seen.refusal]
    assert all(RULE.encode() in seen.raw for seen in turns)
    assert FACT.encode() in turns[3].raw and FACT.encode() not in turns[STEPS].raw
    for seen in turns[STEPS + 1 :]:
        assert FACT in json.dumps(seen.history[-2:])
    cuts = sum(new.tokens < old.tokens for old, new in pairwise(turns))
    assert 0 < breaks(turns) == cuts <= STEPS // 3
    assert re.fullmatch(r"ctxd: \d+ model calls; saved .*", done.stderr.splitlines()[-1])

    with daemon.client() as ctx:
        # Had the agent compacted, its history would have begun again.
        (conversation,) = ctx.conversations().conversations
        assert conversation.messages > 2 * STEPS
        assert not ctx.base_urls().base_urls
    assert "without being fitted" not in daemon.home.log.read_text()
    assert {name: (tmp_path / "home" / name).read_text() for name in setup.files} == setup.files
    print(f"{agent}: {cuts} cuts, {len(model.others)} other calls. {done.stderr.splitlines()[-1]}")
