"""Reduces the many spellings of a model to the keys under which it is looked up."""

import re
from typing import NamedTuple

from ctxd.models.family import Vendor, family_of

# Of a longer name, such as an ARN, the end is what names the model.
MAX_NAME_LENGTH = 256

_HOST_ALIASES = {
    "amazon_bedrock": "bedrock",
    "azure_openai": "azure",
    "bedrock_converse": "bedrock",
    "cohere_chat": "cohere",
    "copilot": "github_copilot",
    "fireworks": "fireworks_ai",
    "gemini": "google",
    "google_genai": "google",
    "google_vertex": "vertex_ai",
    "mistralai": "mistral",
    "ollama_chat": "ollama",
    "together": "together_ai",
    "vertex": "vertex_ai",
    "x_ai": "xai",
    # The first part of a resource's path.
    "accounts": "fireworks_ai",
    "models": "",
    "projects": "vertex_ai",
    "publishers": "vertex_ai",
}

# "openai:gpt-4o", but not "mistral:latest", "llama3:8b" or "ft:gpt-4o".
_HOST_AND_COLON = re.compile(r"^([a-z_-]{3,}):(?=[a-z]+[-.]?\d|[a-z]+[-./][a-z])(?!q\d|fp\d|v\d)")
# Bedrock's "us.anthropic."; in "deepseek.r1" the vendor is part of the name.
_DOTTED_VENDOR = re.compile(r"^(?:[a-z][a-z0-9-]*\.(?=[a-z]{2}))+")
_DECORATION = re.compile(
    r"^ft:|^databricks-|\[\w+\]$|\.gguf$|(?:(?<!claude)-v\d+|(?<=b)-1):\d+(?::\w+)?$"
)
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\W_]+", "-"),
        (r"v?(\d)p(\d)", r"\1-\2"),
        (r"(?<=[a-z]{3})(?=\d)", "-"),
        (r"^meta-(?=llama)", ""),
        (r"^gpt-35", "gpt-3-5"),
        (r"^(?=opus|sonnet|haiku)", "claude-"),
        (r"^claude-(\d(?:-\d)?)-(opus|sonnet|haiku)", r"claude-\2-\1"),
        (r"^(claude-[a-z]+-\d)-0(?!\d)", r"\1"),
    )
]
# Endings that name a snapshot, a mode, a size or a packaging of the same model.
_VARIANT = re.compile(
    r"-(?:20\d\d-\d\d-\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|\d{8}|\d{4}|0\d\d|(?<=\d-)v\d"
    r"|latest|preview|exp|experimental|beta|default|free|fast|maas"
    r"|thinking|minimal|low|medium|high|xhigh|instruct|it|hf|a?\d+[be]"
    r"|gguf|awq|gptq|mlx|fp\d+|bf16|int-\d|\dbit|q\d(?:-[0-9kms]){0,2})$"
)
# Those of them that leave the price as it is.
_SAME_PRICE = re.compile(
    r"(?:-(?:20\d\d-\d\d-\d\d|\d\d-20\d\d|[01]\d-[0-3]\d|\d{8}|(?<=\d-)v\d"
    r"|latest|preview|beta|default|thinking|minimal|low|medium|high|xhigh))+$"
)
# A tag of Ollama's library, as in "llama3.1:8b" and "mistral:latest".
_OLLAMA_TAG = re.compile(r":(?:latest|instruct|(?:\d+x|e)?[\d.]+[bm]|i?q\d\w*)(?:-[\w.-]+)?$")


class Spelling(NamedTuple):
    # The provider that the name begins with, or empty.
    host: str
    # From the most exact to the most general.
    keys: list[str]

    def hosted_keys(self) -> list[str]:
        """Each key, after the same key at this host."""
        prefixes = (f"{self.host}/", "") if self.host else ("",)
        return [prefix + key for key in self.keys for prefix in prefixes]


def provider_key(provider: str) -> str:
    key = provider.strip().lower().replace("-", "_")
    return "vertex_ai" if key.startswith("vertex_ai") else _HOST_ALIASES.get(key, key)


def spelling_of(model: str) -> Spelling:
    path = _HOST_AND_COLON.sub(r"\1/", model[-MAX_NAME_LENGTH:].strip().lower()).split("/")
    name, is_dotted = _DOTTED_VENDOR.subn("", _DECORATION.sub("", path[-1]))
    host = provider_key(path[0]) if len(path) > 1 else ""
    if host.startswith("arn:") or (is_dotted and not host):
        host = "bedrock"
    base, _, tag = name.partition(":")
    tags = re.split("[-:]", tag, maxsplit=8) if tag else []
    keys = [_key("-".join([base, *tags[:count]])) for count in range(len(tags), -1, -1)]
    while variant := _VARIANT.search(keys[-1]):
        keys.append(keys[-1][: variant.start()])
    return Spelling(host, keys)


def is_same_product(first: str, second: str) -> bool:
    """Whether two names differ only in what does not change a price, such as a date or effort."""
    return first == second or _product(first) == _product(second)


def is_local_ollama(model: str, host: str) -> bool:
    """Whether the name is that of a model which the user's own Ollama serves."""
    name = model.strip().lower()
    is_tagged = _is_open(name) and host in ("", "hf.co") and _OLLAMA_TAG.search(name)
    return bool(host == "ollama" or is_tagged) and not name.endswith("cloud")


def at_ollama(model: str) -> str:
    """The name with Ollama as its host, unless it already shows where it is served."""
    host = spelling_of(model).host
    is_bare = model and not host and _is_open(model) and not is_local_ollama(model, host)
    return f"ollama/{model}" if is_bare else model


def _is_open(model: str) -> bool:
    family = family_of(model)
    return family.vendor is Vendor.OTHER or family.line in ("gemma", "gpt-oss")


def _product(model: str) -> str:
    name = model.strip().lower()
    if name.startswith("ft:"):
        return ":".join(name.split(":")[:2])
    return _SAME_PRICE.sub("", spelling_of(name).keys[0])


def _key(name: str) -> str:
    for pattern, replacement in _SPELLINGS:
        name = pattern.sub(replacement, name)
    return name.strip("-")
