"""The [workspace] section."""

from typing import Annotated

from msgspec import Meta

from ctxd.settings.section import Section

_Positive = Annotated[int, Meta(ge=1, le=1_000_000)]
_Paths = tuple[Annotated[str, Meta(pattern=r"^[^\x00]+$")], ...]
_HomePaths = tuple[Annotated[str, Meta(pattern=r"^(~|/|[A-Za-z]:[/\\])[^\x00]+$")], ...]

_SECRET_FILES = (
    ".env .env.* *.env .envrc .dev.vars *.pem *.key *.p8 *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk"
    " id_rsa* id_dsa* id_ecdsa* id_ed25519* .netrc .npmrc .pypirc .pgpass .htpasswd"
    " .git-credentials credentials credentials.json credentials.toml secrets.json secrets.toml"
    " secrets.yaml secrets.yml *.tfvars *.tfstate kubeconfig .ssh/* .aws/* .gnupg/* .kube/*"
)


class EditHistorySettings(Section, frozen=True):
    enabled: bool = True
    max_edits: Annotated[int, Meta(ge=1, le=50)] = 3
    # Characters of code shown for one edit.
    max_code_length: _Positive = 500
    include_other_files: bool = True
    max_tokens: _Positive = 1000
    keep_minutes: _Positive = 30


class RulesSettings(Section, frozen=True):
    # Each names a folder or a single file.
    rules: _Paths = ("AGENTS.md", ".kilocode/rules")
    workflows: _Paths = (".kilocode/workflows",)
    global_rules: _HomePaths = ("~/.kilocode/rules",)
    global_workflows: _HomePaths = ("~/.kilocode/workflows",)
    max_tokens: _Positive = 8000


class WorkspaceSettings(Section, frozen=True):
    # Patterns for the end of a path. The text of these files is never stored or shown.
    secret_files: _Paths = tuple(_SECRET_FILES.split())
    # The most tokens in a notice of changed files.
    notice_tokens: Annotated[int, Meta(ge=100, le=1_000_000)] = 1000
    edit_history: EditHistorySettings = EditHistorySettings()
    rules: RulesSettings = RulesSettings()
