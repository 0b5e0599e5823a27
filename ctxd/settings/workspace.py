"""The [workspace] section."""

from typing import Annotated

from msgspec import Meta

from ctxd.settings.section import Section

_Positive = Annotated[int, Meta(ge=1, le=1_000_000)]
_Paths = tuple[Annotated[str, Meta(pattern=r"^[^\x00]+$")], ...]
_HomePaths = tuple[Annotated[str, Meta(pattern=r"^(~|/|[A-Za-z]:[/\\])[^\x00]+$")], ...]

_BY_KIND = {
    "environments": ".env .env.* .env-* .env_* *.env *.env.local *.env.production .envrc .flaskenv"
    " .dev.vars .dev.vars.* .Renviron local.settings.json",
    "keys": "*.pem *.key *.p8 *.p12 *.pfx *.pkcs12 *.jks *.keystore *.ppk *.keytab *.ovpn *.jwk"
    " id_rsa* id_dsa* id_ecdsa* id_ed25519* ssh_host_*_key .ssh/* .gnupg/* key.properties"
    " keystore.properties",
    "passwords": "*.kdbx .netrc _netrc .authinfo .htpasswd .pgpass pgpass.conf .pg_service.conf"
    " .my.cnf .mylogin.cnf .vault_pass* .vault-token .password-store/* wp-config.php",
    "registries": ".npmrc .yarnrc.yml .pypirc .git-credentials .dockercfg .docker/config.json"
    " .m2/settings.xml .gradle/gradle.properties .bundle/config nuget.config gh/hosts.yml",
    "clouds": ".aws/* .azure/* .kube/* .oci/* .config/gcloud/* kubeconfig *.kubeconfig .boto .s3cfg"
    " .databrickscfg rclone.conf *.publishsettings *.tfvars *.tfvars.json *.tfstate .terraformrc"
    " *service-account*.json *service_account*.json *serviceaccount*.json *-adminsdk-*.json"
    " client_secret*.json auth.json token.json oauth_creds.json",
    "shells": ".*_history",
    "named": "credentials *.credentials *.secret *.secrets .secrets/*",
}
# Data by these names holds secrets. Source code by these names only handles them.
_DATA_NAMES = ("*secret", "*secrets", "secrets.*", "secrets/*", "*credentials", "credentials.*")
_DATA_TYPES = (
    "json",
    "yaml",
    "yml",
    "toml",
    "ini",
    "cfg",
    "conf",
    "properties",
    "xml",
    "csv",
    "txt",
)
_SECRET_FILES = (
    *" ".join(_BY_KIND.values()).split(),
    *(f"{name}.{extension}" for name in _DATA_NAMES for extension in _DATA_TYPES),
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
    # Each is a folder, a file or a glob. One that starts with **/ is looked for in every folder.
    rules: _Paths = (
        "**/AGENTS.md",
        ".kilocode/rules",
        "**/CLAUDE.md",
        "**/CLAUDE.local.md",
        ".claude/CLAUDE.md",
        ".claude/rules",
        "**/GEMINI.md",
        "**/.cursor/rules",
        ".cursorrules",
        ".clinerules",
        ".cline/rules",
        ".roo/rules",
        ".roorules",
        ".github/copilot-instructions.md",
        ".github/instructions",
    )
    workflows: _Paths = (".kilocode/workflows", ".clinerules/workflows")
    global_rules: _HomePaths = ("~/.kilocode/rules",)
    global_workflows: _HomePaths = ("~/.kilocode/workflows",)
    max_tokens: _Positive = 8000


class WorkspaceSettings(Section, frozen=True):
    # Patterns for the end of a path. The text of these files is never stored or shown.
    secret_files: _Paths = _SECRET_FILES
    # The most tokens in a notice of changed files.
    notice_tokens: Annotated[int, Meta(ge=100, le=1_000_000)] = 1000
    edit_history: EditHistorySettings = EditHistorySettings()
    rules: RulesSettings = RulesSettings()
