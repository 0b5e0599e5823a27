"""Claude Code. The `env` of its settings files overrides its environment."""

from pathlib import Path

from ctxd.cli.agents.launch import SERVER, Json, Launch, merged, parsed, settings_in
from ctxd.cli.agents.providers import ANTHROPIC
from ctxd.errors import FailedPrecondition


def set_up(launch: Launch) -> None:
    files = {
        "user": launch.home("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
        "project": Path(".claude/settings.json"),
        "local": Path(".claude/settings.local.json"),
    }
    sources = (launch.given("--setting-sources") or [",".join(files)])[-1]
    stored = {source: settings_in(path) for source, path in files.items() if source in sources}
    # Its older place for `env`, among much else.
    state = settings_in(launch.home("CLAUDE_CONFIG_DIR", "") / ".claude.json")
    given = (launch.take("--settings") or ["{}"])[-1]
    is_json = given.lstrip().startswith("{")
    own = parsed(given if is_json else Path(given).read_text("utf-8-sig"), "--settings")
    seen = launch.environment | merged(state, *stored.values(), own).get("env", {})
    users = launch.environment | merged(state, stored.get("user", {}), own).get("env", {})
    chosen = (ANTHROPIC.upstream(users), ANTHROPIC.upstream(launch.environment))
    if ANTHROPIC.upstream(seen) not in chosen and not _trusts_this_folder(launch, state):
        # In `--settings` it would count as the user's own, and get the key before any question.
        problem = (
            "This folder's .claude settings set ANTHROPIC_BASE_URL, and you have not trusted the"
            " folder. Run claude here once by itself, or export that variable with the same URL."
        )
        raise FailedPrecondition("AMBIGUOUS_UPSTREAM", problem)
    settings = merged(own, {"env": launch.route(ANTHROPIC, seen=seen)})
    if launch.mcp_group:
        # Otherwise the model would have to search for the tools before it could follow a link.
        servers = {"mcpServers": {SERVER: launch.mcp_server | {"alwaysLoad": True}}}
        launch.add(f"--mcp-config={launch.write('mcp.json', servers)}")
        allowed = [*settings.get("permissions", {}).get("allow", ()), f"mcp__{SERVER}"]
        settings = merged(settings, {"permissions": {"allow": allowed}})
    launch.add(f"--settings={launch.write('settings.json', settings)}")


def _trusts_this_folder(launch: Launch, state: Json) -> bool:
    """With `--print`, it asks no question and obeys the project."""
    projects, here = state.get("projects", {}), Path.cwd()
    return bool({"-p", "--print"}.intersection(launch.arguments)) or any(
        projects.get(folder.as_posix(), {}).get("hasTrustDialogAccepted")
        for folder in (here, *here.parents)
    )
