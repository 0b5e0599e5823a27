"""opencode. It says what its many files come to, and takes more settings in a variable."""

import json
import os
import subprocess
from pathlib import Path

from ctxd.cli.agents.launch import SERVER, Json, Launch, Variables, merged, parsed, settings_in
from ctxd.cli.agents.providers import ANTHROPIC, GEMINI, OPENAI, OPENROUTER
from ctxd.errors import FailedPrecondition

_MORE_SETTINGS = "OPENCODE_CONFIG_CONTENT"
# By provider: the variable of its key, and its base URL.
_BUILT_IN = {
    "anthropic": ("ANTHROPIC_API_KEY", ANTHROPIC._replace(default=f"{ANTHROPIC.default}/v1")),
    "openai": ("OPENAI_API_KEY", OPENAI._replace(names=("OPENAI_BASE_URL",))),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", Variables((), f"{GEMINI.default}/v1beta")),
    "openrouter": ("OPENROUTER_API_KEY", OPENROUTER._replace(names=())),
}
# Its requests are signed, so they cannot be changed on the way.
_SIGNED = "amazon-bedrock"


def set_up(launch: Launch) -> None:
    environment, configured = launch.environment, _settings(launch).get("provider", {})
    logins = settings_in(launch.home("XDG_DATA_HOME", ".local/share") / "opencode/auth.json")
    # To name a provider that the user does not have would add it to the choice of models.
    upstreams = {
        name: variables.upstream(environment)
        for name, (key, variables) in _BUILT_IN.items()
        if name in configured or environment.get(key) or logins.get(name, {}).get("type") == "api"
    }
    for name, provider in configured.items():
        if name != _SIGNED and (
            url := provider.get("options", {}).get("baseURL") or provider.get("api")
        ):
            upstreams[name] = os.path.expandvars(url)
    routed = {name: {"options": {"baseURL": launch.base_url(u)}} for name, u in upstreams.items()}
    ours: Json = {"provider": routed}
    if launch.mcp_group:
        server = launch.mcp_server
        command = [server["command"], *server["args"]]
        ours["mcp"] = {SERVER: {"type": "local", "command": command, "environment": server["env"]}}
    own = parsed(environment.get(_MORE_SETTINGS, ""), _MORE_SETTINGS)
    environment[_MORE_SETTINGS] = json.dumps(merged(own, ours))


def _settings(launch: Launch) -> Json:
    command = [launch.program, "debug", "config", *{"--pure"}.intersection(launch.arguments)]
    # The project's folder may be named, and has settings of its own.
    named = [*launch.given("--dir"), *launch.arguments[:1]]
    folder = next((each for each in named if each != "run" and Path(each).is_dir()), None)
    done = subprocess.run(
        command,
        cwd=folder,
        env=launch.environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        problem = (
            f"`opencode debug config` failed, so its provider is unknown: {done.stderr.strip()}"
        )
        raise FailedPrecondition("MALFORMED_CONFIGURATION", problem)
    return parsed(done.stdout, "What `opencode debug config` prints")
