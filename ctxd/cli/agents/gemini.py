"""Gemini CLI. It takes MCP servers only from its home, so it gets one of links to the real one."""

import re
import shutil
from pathlib import Path

from ctxd.cli.agents.launch import SERVER, Launch, text_in, variables_in
from ctxd.cli.agents.providers import GEMINI
from ctxd.errors import FailedPrecondition

_OTHER_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_AUTH_OVERRIDE")
_EXTENSIONS = Path(".gemini/extensions")


def set_up(launch: Launch) -> None:
    home = launch.home("GEMINI_CLI_HOME", "").absolute()
    seen = _with_env_file(launch, home)
    settings = text_in(home / ".gemini/settings.json") + text_in(Path(".gemini/settings.json"))
    chosen = re.findall(r'"selectedType"\s*:\s*"([^"]*)"', settings)
    has_other_login = any(map(seen.get, _OTHER_LOGINS))
    if not (chosen or has_other_login) and seen.get("GEMINI_API_KEY"):
        # With a base URL and no login chosen, it would not look for the key.
        launch.environment["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"
    launch.route(GEMINI, seen=seen)
    if launch.mcp_group:
        _add_extension(launch, home)


def _with_env_file(launch: Launch, home: Path) -> dict[str, str]:
    folders = [Path.cwd(), *Path.cwd().parents, home]
    files = (folder / name for folder in folders for name in (".gemini/.env", ".env"))
    file = next(filter(Path.is_file, files), home / ".env")
    stored, (name,) = variables_in(file), GEMINI.names
    is_users = file in (home / ".env", home / ".gemini/.env")
    if name in stored and name not in launch.environment and not is_users:
        # The agent obeys such a file only in a folder that the user trusts.
        problem = f"{file} sets {name}. Export that variable yourself, to say which URL you want."
        raise FailedPrecondition("AMBIGUOUS_UPSTREAM", problem)
    return stored | launch.environment


def _add_extension(launch: Launch, home: Path) -> None:
    view = launch.folder / "home"
    extension = {"name": SERVER, "version": "1.0.0", "mcpServers": {SERVER: launch.mcp_server}}
    ours = Path(launch.write(f"home/{_EXTENSIONS}/{SERVER}/gemini-extension.json", extension))
    # Its sessions go here, and must outlast even a run that is killed.
    (home / ".gemini/tmp").mkdir(parents=True, exist_ok=True)
    for level in (_EXTENSIONS, *_EXTENSIONS.parents):
        for entry in (home / level).glob("*"):
            if not (link := view / level / entry.name).exists():
                link.symlink_to(entry)
    launch.environment["GEMINI_CLI_HOME"] = str(view)

    def keep_what_it_wrote() -> None:
        """It makes new files, and replaces links when it saves."""
        for level in (_EXTENSIONS, *_EXTENSIONS.parents):
            for entry in list((view / level).iterdir()):
                if entry.is_symlink() or entry in ours.parents:
                    continue
                real = (home / level / entry.name).resolve()
                real.parent.mkdir(exist_ok=True)
                if entry.is_dir():
                    shutil.copytree(entry, real, symlinks=True, dirs_exist_ok=True)
                else:
                    shutil.copy2(entry, real)

    launch.at_end.callback(keep_what_it_wrote)
