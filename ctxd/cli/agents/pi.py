"""pi. An extension, named on its command line, can give any provider another URL."""

import json
import re

from ctxd.cli.agents.launch import Launch, parsed, text_in
from ctxd.cli.agents.providers import ANTHROPIC, GEMINI, OPENAI, OPENROUTER

_BUILT_IN = {
    "anthropic": ANTHROPIC.default,
    "openai": OPENAI.default,
    "google": f"{GEMINI.default}/v1beta",
    "openrouter": OPENROUTER.default,
}
# Its file may have comments and trailing commas. Strings are matched so that they stay whole.
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\])*")|//.*|,(?=(?:\s|//.*\n)*[}\]])')
_COMMANDS = ("config", "install", "list", "remove", "uninstall", "update")


def set_up(launch: Launch) -> None:
    if launch.arguments[:1] and launch.arguments[0] in _COMMANDS:
        return
    file = launch.home("PI_CODING_AGENT_DIR", ".pi/agent") / "models.json"
    providers = parsed(_NOT_JSON.sub(r"\1", text_in(file)), file).get("providers", {})
    own = {name: each["baseUrl"] for name, each in providers.items() if each.get("baseUrl")}
    # A provider's URL would replace those of its single models too.
    mixed = {
        n for n, each in providers.items() if any("baseUrl" in m for m in each.get("models", ()))
    }
    calls = (
        f"pi.registerProvider({json.dumps(name)}, {json.dumps({'baseUrl': launch.base_url(url)})});"
        for name, url in (_BUILT_IN | own).items()
        if name not in mixed
    )
    extension = launch.write("ctxd.js", f"export default (pi) => {{ {' '.join(calls)} }};")
    launch.add("--extension", extension)
