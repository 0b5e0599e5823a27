"""aider and mini-swe-agent, which call models through LiteLLM and read `.env` files."""

import re
from pathlib import Path

from platformdirs import user_config_path

from ctxd.cli.agents.launch import Launch, text_in, variables_in
from ctxd.cli.agents.providers import LITELLM, OPENAI

_AIDERS_OWN = "AIDER_OPENAI_API_BASE"
_IN_YAML = re.compile(r"""^openai-api-base:[ \t]*["']?([^\s"']+)""", re.MULTILINE)


def set_up_mini(launch: Launch) -> None:
    folder = launch.home("MSWEA_GLOBAL_CONFIG_DIR", str(user_config_path("mini-swe-agent")))
    launch.route(*LITELLM, seen=variables_in(folder / ".env") | launch.environment)


def set_up_aider(launch: Launch) -> None:
    """Its files override its environment, and the one that `--env-file` names overrides those."""
    here = Path.cwd()
    root = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    folders, named = (Path.home(), root, here), list(map(Path, launch.take("--env-file")[-1:]))
    seen = launch.environment | variables_in(*(folder / ".env" for folder in folders), *named)
    for name, _, value in (each.partition("=") for each in launch.take("--set-env")):
        if any(name in variables.names for variables in LITELLM):
            seen[name] = value
        else:
            launch.add(f"--set-env={name}={value}")
    files = [each / ".aider.conf.yml" for each in folders]
    files += map(Path, launch.given("-c", "--config"))
    in_files = [url for file in files for url in _IN_YAML.findall(text_in(file))]
    chosen = [*in_files, seen.get(_AIDERS_OWN), *launch.take("--openai-api-base")]
    if own := next(filter(None, reversed(chosen)), ""):
        seen["OPENAI_API_BASE"] = own
    routed = launch.route(*LITELLM, seen=seen)
    routed[_AIDERS_OWN] = routed[OPENAI.names[0]]
    lines = [*map(text_in, named), *(f"{name}={url}" for name, url in routed.items())]
    launch.add(f"--env-file={launch.write('env', chr(10).join(lines))}")
