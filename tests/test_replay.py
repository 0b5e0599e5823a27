"""Recorded conversations, turn by turn, before an outside judge."""

import functools
import json
import re
import uuid

import pytest

from ctxd import CannotFit
from ctxd.tokens.tokenizer import tokenizer_for
from tests.daemons import ROOT
from tests.histories import text_of
from tests.typed_hosts import to_prompt, to_responses

RECORDINGS = sorted((ROOT.parent / "shared/data/conversations").glob("*/*.json"))
RECORDINGS = [path for path in RECORDINGS if not path.name.endswith(".usage.json")]
HOSTS = sorted((ROOT.parent / "shared/data/hosts").glob("*.json"))
TYPED_IN_CLINE = re.compile(r"<(task|feedback)>\n(.*?)\n</\1>", re.DOTALL)
every_recording = pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
count = functools.cache(lambda text: tokenizer_for("gpt-4o").count(text))


def check(score, refusals, budget):
    assert (score.invalid, score.over_budget, score.protected_lost) == (0, 0, 0)
    # Besides protected text, a request needs room for the least that can stand for the rest.
    assert all(protected > budget - 600 for protected in refusals)


def strictly(budget):
    """Some tasks alone are over the small budget. The judge takes a shortened task for a loss."""
    return {"shorten_user_text": False} if budget < 20_000 else {}


def protected_tokens(ctx, judge, body, **options):
    history, key = judge.entries(body), judge.history_key(body)
    opening = history[: judge.turns(body)[0]]
    newest = [entry for entry in history[len(opening) :] if judge.typed_by_user(entry)][-1:]
    return ctx.count(body | {key: opening + newest}, **options).tokens


@every_recording
def test_each_recording_fits_in_one_call(ctx, judge, path):
    body = json.loads(path.read_bytes())
    fitted = ctx.fit(body, window=64_000, max_output=8000)
    assert not judge.problems(fitted.body, judge.dialect(body))
    assert max(fitted.tokens, judge.size(fitted.body, count)) <= 49_600
    assert bool(fitted.report.repairs) == bool(judge.problems(body))
    if not judge.problems(body):
        assert ctx.fit(body, window=10_000_000).body == body


@pytest.mark.replay
@pytest.mark.parametrize("budget", [49_600, 12_000])
@every_recording
def test_every_turn_of_a_provider_body(ctx, judge, path, budget):
    chat, refusals = ctx.conversation(uuid.uuid4().hex), []

    def fit(body):
        try:
            return chat.prepare(body, budget=budget, **strictly(budget)).body
        except CannotFit:
            refusals.append(protected_tokens(ctx, judge, body))
            raise

    score = judge.replay(json.loads(path.read_bytes()), fit, budget, count, refusal=(CannotFit,))
    check(score, refusals, budget)


@pytest.mark.replay
@pytest.mark.parametrize("budget", [49_600, 12_000])
@every_recording
def test_every_turn_as_typed_messages(ctx, judge, path, budget):
    original = json.loads(path.read_bytes())
    whole, chat, refusals = to_prompt(original), ctx.conversation(uuid.uuid4().hex), []
    # The judge reads JSON, so it gets each typed history in a provider's form.
    lengths, prompt = {}, type(whole)(system=whole.system, tools=whole.tools)
    items = 0
    for index, message in enumerate(whole.messages, 1):
        items += len(message.blocks)
        lengths[items] = index

    def fit(body):
        prompt.messages.extend(whole.messages[len(prompt.messages) : lengths[len(body["input"])]])
        try:
            options = strictly(budget) | {"budget": budget, "model": original["model"]}
            return to_responses(chat.prepare(prompt, **options).body)
        except CannotFit:
            refusals.append(protected_tokens(ctx, judge, body, model=original["model"]))
            raise

    check(
        judge.replay(to_responses(whole), fit, budget, count, refusal=(CannotFit,)),
        refusals,
        budget,
    )


@pytest.mark.replay
def test_requests_that_providers_accepted_come_back_unchanged(ctx, shared, judge):
    changed = []
    for number, line in enumerate((shared / "data/usage.jsonl").open("rb")):
        row = json.loads(line)
        fitted = ctx.fit(row["request"], model=row["model"], dialect=row["api"], window=10**7)
        if fitted.body != row["request"] and not judge.problems(row["request"], row["api"]):
            changed.append((number, fitted.report.repairs[0].description))
    assert not changed


def typed_in(path, message):
    """What a person typed, by each host's own format."""
    content = message["content"]
    if message["role"] != "user" or message.get("name", "human") != "human":
        return []
    texts = [content] if isinstance(content, str) else [b.get("text", "") for b in content]
    if path.stem == "cline-packaging":
        return [each[1] for text in texts for each in TYPED_IN_CLINE.findall(text)]
    return [] if path.stem.startswith("sweagent") else [text.strip() for text in texts]


@pytest.mark.replay
@pytest.mark.parametrize("budget", [49_600, 17_600])
@pytest.mark.parametrize("path", HOSTS, ids=lambda path: path.stem)
def test_other_hosts_keep_what_was_typed_and_are_never_refused(ctx, judge, path, budget):
    chat = ctx.conversation(uuid.uuid4().hex)

    def fit(body):
        fitted = chat.prepare(body, budget=budget).body
        sent = text_of(fitted)
        typed = [text for message in body["messages"] for text in typed_in(path, message)]
        assert [text for text in typed if len(text) <= 2000 and text not in sent] == []
        return fitted

    check(judge.replay(json.loads(path.read_bytes()), fit, budget, count), [], budget)
