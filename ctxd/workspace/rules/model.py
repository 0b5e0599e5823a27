"""A rule or a workflow."""

from enum import StrEnum

from msgspec import Struct

MAX_RULE_BYTES = 256 * 2**10
MAX_RULES = 1000


class Scope(StrEnum):
    GLOBAL = "global"
    WORKSPACE = "workspace"


class Kind(StrEnum):
    RULE = "rule"
    WORKFLOW = "workflow"


class Rule(Struct, frozen=True):
    scope: Scope
    kind: Kind
    # Relative to the workspace, or from a global folder as the settings spell it.
    path: str
    enabled: bool = True


class Problem(Struct, frozen=True):
    """Why a file or a folder was passed over."""

    path: str
    message: str
