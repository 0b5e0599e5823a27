"""How a user would have set each agent up for a provider, with its other calls turned off."""

import json
from collections.abc import Callable
from typing import NamedTuple

from tests.proxy.wires import Say

KEY = "dummy"


class Setup(NamedTuple):
    arguments: list[str]
    env: dict[str, str]
    # By their paths in the home.
    files: dict[str, str]
    # The model's calls of the agent's shell, and of one of ctxd's tools.
    shell: Callable[[str], Say]
    mcp: Callable[[str, dict], Say] | None = None


def _on(*names):
    return dict.fromkeys(names, "1")


def claude(url, task):
    quiet = _on(
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    )
    return Setup(
        ["-p", task, "--model", "claude-sonnet-4-5", "--allowedTools", "Bash"],
        quiet | {"ANTHROPIC_API_KEY": KEY},
        {".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})},
        lambda command: Say(tool="Bash", arguments={"command": command}),
        lambda tool, arguments: Say(tool=f"mcp__ctxd__{tool}", arguments=arguments),
    )


def codex(url, task):
    settings = f"""
        openai_base_url = "{url}/v1"
        check_for_update_on_startup = false
        web_search = "disabled"
        analytics.enabled = false
        feedback.enabled = false
        features = {{ plugins = false, apps = false }}
        otel.metrics_exporter = "none"
    """

    def script(tool, arguments):
        return Say(tool="exec", arguments=f"text(await tools.{tool}({json.dumps(arguments)}))")

    return Setup(
        ["exec", "--skip-git-repo-check", "-c", 'sandbox_mode="danger-full-access"', task],
        {"CODEX_API_KEY": KEY},
        {".codex/config.toml": settings},
        lambda command: script("exec_command", {"cmd": command, "login": False}),
        lambda tool, arguments: script(f"mcp__ctxd__{tool}", arguments),
    )


def opencode(url, task):
    quiet = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    settings = {
        "$schema": "https://opencode.ai/config.json",
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
        "share": "disabled",
    }
    return Setup(
        ["run", "--pure", task],
        _on(*(f"OPENCODE_DISABLE_{name}" for name in quiet)) | {"ANTHROPIC_API_KEY": KEY},
        {".config/opencode/opencode.json": json.dumps(settings)},
        lambda command: Say(tool="bash", arguments={"command": command, "description": "Read"}),
        lambda tool, arguments: Say(tool=f"ctxd_{tool}", arguments=arguments),
    )


def gemini(url, task):
    settings = {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    quiet = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "METADATA_SERVER_DETECTION": "none"}
    return Setup(
        ["--yolo", "--model", "gemini-2.5-pro", "-p", task],
        quiet | {"GEMINI_API_KEY": KEY},
        {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={url}",
        },
        lambda command: Say(tool="run_shell_command", arguments={"command": command}),
        lambda tool, arguments: Say(tool=f"mcp_ctxd_{tool}", arguments=arguments),
    )


def pi(url, task):
    return Setup(
        ["--provider", "anthropic", "--model", "claude-sonnet-4-5", "-p", task],
        _on("PI_OFFLINE", "PI_SKIP_VERSION_CHECK")
        | {"PI_TELEMETRY": "0", "ANTHROPIC_API_KEY": KEY},
        {".pi/agent/models.json": json.dumps({"providers": {"anthropic": {"baseUrl": url}}})},
        lambda command: Say(tool="bash", arguments={"command": command}),
    )
