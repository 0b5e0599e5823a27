"""A rule or a workflow."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

MAX_RULE_BYTES = 256 * 2**10
MAX_RULES = 1000


class Scope(StrEnum):
    GLOBAL = "global"
    WORKSPACE = "workspace"


class Kind(StrEnum):
    RULE = "rule"
    WORKFLOW = "workflow"


class Activation(StrEnum):
    ALWAYS = "always"
    FILES = "files"
    # The model is told of it, and reads it if it bears on the task.
    DESCRIBED = "described"
    MANUAL = "manual"


class Rule(Struct, frozen=True):
    scope: Scope
    kind: Kind
    # Relative to the workspace, or from a global folder as the settings spell it.
    path: str
    enabled: bool = True


class Document(Struct, frozen=True):
    """What a rule's file says."""

    # Without its front matter.
    text: str
    activation: Activation = Activation.ALWAYS
    # The folder that a nested rule is for, and the files in there.
    folder: str = ""
    globs: tuple[str, ...] = ()
    description: str = ""
    is_import: bool = False

    @property
    def patterns(self) -> tuple[str, ...]:
        """From the workspace's root. None if it is for every file."""
        if not self.folder:
            return self.globs
        return tuple(
            f"!{self.folder}/{glob[1:]}" if glob.startswith("!") else f"{self.folder}/{glob}"
            for glob in self.globs or ("**",)
        )

    def also_for(self, other: "Document") -> "Document":
        """The same text, for the other's files too."""
        if not self.patterns or (other.patterns and set(other.patterns) <= set(self.patterns)):
            return self
        globs = other.patterns and tuple(dict.fromkeys(self.patterns + other.patterns))
        return replace(self, folder="", globs=globs)


class Problem(Struct, frozen=True):
    """Why a file or a folder was passed over."""

    path: str
    message: str
