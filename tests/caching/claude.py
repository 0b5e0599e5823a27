"""Finds a body's cache markers from its JSON alone, and checks them as Claude does."""

from tests.histories import Script, history, prose

CLAUDE = "claude-sonnet-4-5"
MARKER = {"type": "ephemeral"}
HOUR = MARKER | {"ttl": "1h"}
KEYS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
# Each way to a provider that takes markers, as a dialect and a model.
ROUTES = [
    ("anthropic", CLAUDE),
    ("bedrock-converse", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    ("openai-chat", "anthropic/claude-sonnet-4.5"),
    ("openai-chat", "gpt-5.6"),
    ("openai-responses", "gpt-5.6"),
]


def script_for(dialect="anthropic", model=CLAUDE):
    return Script(dialect, prose(300, 1), model, system=prose(1500, 2))


def markers_in(value):
    if isinstance(value, dict):
        own = [value[key] for key in KEYS if value.get(key)]
        return markers_in([item for key, item in value.items() if key not in KEYS]) + own
    return [m for item in value for m in markers_in(item)] if isinstance(value, list) else []


def markers(body):
    """Each marker's place and value, in the order in which the provider reads them."""
    places = [(key, body.get(key)) for key in ("tools", "toolConfig", "system")]
    places += enumerate(history(body))
    return [(place, marker) for place, value in places for marker in markers_in(value)]


def places(body):
    return [place for place, _ in markers(body)]


def assert_accepted(body):
    found = [marker for _, marker in markers(body)] + markers_in({KEYS[0]: body.get(KEYS[0])})
    hours = [marker.get("ttl") == "1h" for marker in found]
    assert len(found) <= 4
    assert hours == sorted(hours, reverse=True), "an hour's marker after a shorter one"
    if (whole := body.get(KEYS[0])) and (last := markers_in(history(body)[-1]["content"][-1])):
        assert last[-1].get("ttl") == whole.get("ttl"), "two lifetimes for the last block"


def marked(entry, marker=MARKER):
    """A copy of an entry of Anthropic's, with the host's own marker at its end."""
    parts = entry["content"]
    parts = [{"type": "text", "text": parts}] if isinstance(parts, str) else parts
    return entry | {"content": [*parts[:-1], parts[-1] | {"cache_control": marker}]}
