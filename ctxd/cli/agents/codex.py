"""Codex. It takes any setting as `-c KEY=VALUE`, and a base URL in no other way."""

import json
import tomllib
from contextlib import suppress

from ctxd.cli.agents.launch import SERVER, Json, Launch, merged, settings_in
from ctxd.cli.agents.providers import OPENAI

_OVERRIDE = ("-c", "--config")
_CHATGPT = "https://chatgpt.com/backend-api/codex"


def set_up(launch: Launch) -> None:
    settings = _settings(launch)
    name = settings.get("model_provider", "openai")
    key, upstream = "openai_base_url", settings.get("openai_base_url")
    if name != "openai":
        provider = settings.get("model_providers", {}).get(name)
        key, upstream = f"model_providers.{name}.base_url", provider and provider.get("base_url")
    overrides: Json = {}
    # Its other built-in providers cannot be given a URL.
    if upstream or name == "openai":
        overrides[key] = launch.base_url(upstream or _usual_upstream(launch, settings))
    if launch.mcp_group:
        server = launch.mcp_server
        server["env_vars"] = list(server.pop("env"))
        overrides |= {f"mcp_servers.{SERVER}.{key}": value for key, value in server.items()}
    words = [f"--config={key}={json.dumps(v, ensure_ascii=False)}" for key, v in overrides.items()]
    launch.add(*words, after=_OVERRIDE)


def _settings(launch: Launch) -> Json:
    home = launch.home("CODEX_HOME", ".codex")
    stored = {} if "--ignore-user-config" in launch.arguments else settings_in(home / "config.toml")
    overrides = merged(*map(_override, launch.given(*_OVERRIDE)))
    profile = (launch.given("-p", "--profile") or [(stored | overrides).get("profile", "")])[-1]
    in_table = stored.get("profiles", {}).get(profile, {})
    return merged(stored, in_table, settings_in(home / f"{profile}.config.toml"), overrides)


def _override(text: str) -> Json:
    """What is not TOML is a string."""
    path, _, written = text.partition("=")
    value: object = written.strip().strip("\"'")
    with suppress(ValueError):
        value = tomllib.loads(f"value = {written}")["value"]
    first, *others = path.strip().split(".")
    for key in reversed(others):
        value = {key: value}
    return {first: value}


def _usual_upstream(launch: Launch, settings: Json) -> str:
    """A ChatGPT login has a server of its own. One that is in the keyring is taken to be that."""
    if launch.environment.get("CODEX_API_KEY") or settings.get("forced_login_method") == "api":
        return OPENAI.default
    login = settings_in(launch.home("CODEX_HOME", ".codex") / "auth.json")
    mode = login.get("auth_mode") or ("apikey" if login.get("OPENAI_API_KEY") else "")
    is_key = mode == "apikey" or (not login and launch.environment.get("OPENAI_API_KEY"))
    return OPENAI.default if is_key else _CHATGPT
