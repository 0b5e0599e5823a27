"""Claude Code. The `env` of its settings files overrides its environment."""

from pathlib import Path

from ctxd.cli.agents.launch import SERVER, Launch, merged, parsed, settings_in
from ctxd.cli.agents.providers import ANTHROPIC


def set_up(launch: Launch) -> None:
    files = {
        "user": launch.home("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    sources = (launch.given("--setting-sources") or [",".join(files)])[-1]
    stored = [settings_in(path) for source, path in files.items() if source in sources]
    # Its older place for `env`, among much else.
    stored.insert(0, settings_in(launch.home("CLAUDE_CONFIG_DIR", "") / ".claude.json"))
    given = (launch.take("--settings") or ["{}"])[-1]
    is_json = given.lstrip().startswith("{")
    own = parsed(given if is_json else Path(given).read_text("utf-8-sig"), "--settings")
    seen = launch.environment | merged(*stored, own).get("env", {})
    settings = merged(own, {"env": launch.route(ANTHROPIC, seen=seen)})
    if launch.mcp_group:
        # Otherwise the model would have to search for the tools before it could follow a link.
        servers = {"mcpServers": {SERVER: launch.mcp_server | {"alwaysLoad": True}}}
        launch.add(f"--mcp-config={launch.write('mcp.json', servers)}")
        allowed = [*settings.get("permissions", {}).get("allow", ()), f"mcp__{SERVER}"]
        settings = merged(settings, {"permissions": {"allow": allowed}})
    launch.add(f"--settings={launch.write('settings.json', settings)}")
