import os

import pytest

from ctxd.caller import Caller
from ctxd.settings.workspace import WorkspaceSettings
from ctxd.workspace.boundary import holds_secrets, workspace_of
from tests.daemons import refused
from tests.workspace.helpers import REMOTE, write


@pytest.fixture
def root(tmp_path):
    write(tmp_path, "project/src/caf\u00e9 x.py", "inside")
    write(tmp_path, "project-two/other.py", "outside")
    (tmp_path / "project/lib").symlink_to("src")
    (tmp_path / "project/out").symlink_to("../project-two")
    (tmp_path / "alias").symlink_to("project")
    return tmp_path / "project"


@pytest.mark.parametrize(
    "spelling",
    [
        "./src//caf\u00e9 x.py",
        "src/../src/caf\u00e9 x.py",
        "src\\caf\u00e9 x.py",
        "src/cafe\u0301 x.py",
        "lib/caf\u00e9 x.py",
        "{root}/src/caf\u00e9 x.py",
        "{root}/../alias/src/caf\u00e9 x.py",
        "file://{root}/src/caf%C3%A9%20x.py",
    ],
)
def test_a_file_has_one_name(root, spelling):
    workspace = workspace_of(Caller(), f"{root.parent}/alias/")
    assert workspace.name(spelling.format(root=root)) == "src/caf\u00e9 x.py"


def test_files_that_differ_in_case_stay_apart(root):
    write(root, "a.py", "1"), write(root, "A.PY", "2")
    workspace = workspace_of(Caller(), str(root))
    names = {workspace.name("a.py"), workspace.name("A.PY")}
    assert names == {path.name for path in root.iterdir() if path.name.lower() == "a.py"}


@pytest.mark.parametrize("path", ["../project-two/other.py", "out/other.py", "{root}-two/other.py"])
def test_a_path_that_leads_out_is_refused(root, path):
    workspace = workspace_of(Caller(), str(root))
    for use in (workspace.name, workspace.open):
        with refused("OUTSIDE_WORKSPACE"):
            use(path.format(root=root))


@pytest.mark.parametrize("path", ["", "a\0b", "a\nb", "x" * 2000, "file:///a%00b"])
def test_a_malformed_path_is_refused(root, path):
    with refused("INVALID_PATH"):
        workspace_of(Caller(), str(root)).name(path)


def test_only_regular_files_open(root):
    os.mkfifo(root / "pipe")
    for name in ("pipe", "src"):
        with refused("NOT_A_FILE"):
            workspace_of(Caller(), str(root)).open(name)


def test_a_root_must_exist(root):
    with refused("WORKSPACE_NOT_FOUND"):
        workspace_of(Caller(), f"{root}/missing")
    with refused("INVALID_PATH"):
        workspace_of(Caller(), "project")


def test_a_network_caller_has_only_names(root):
    workspace = workspace_of(REMOTE, str(root))
    assert workspace.name("lib/a.py") == "lib/a.py"
    with refused("LOCAL_ONLY"):
        workspace.open("src/caf\u00e9 x.py")
    windows = workspace_of(REMOTE, "C:\\code\\app")
    assert windows.name("file:///c%3A/code/app/src/a.py") == "src/a.py"
    with refused("OUTSIDE_WORKSPACE"):
        windows.name("..\\other\\a.py")


def test_secret_files_are_known_by_name():
    patterns = WorkspaceSettings().secret_files
    secret = [".env", "api/.env.local", "tls/Server.PEM", "id_rsa", "home/.aws/config"]
    secret += [".env~", ".env-local", "#.env#", "..env.swp", ".secrets.yaml.swp", "prod.env.bak"]
    secret += ["id_rsa.old", "server.key.orig", "credentials copy.json", "credentials (1).json"]
    secret += [".docker/config.json", "service-account.json", "client_secret_1.json", ".Renviron"]
    secret += ["local.settings.json", "k8s/db-secret.yaml", "secrets.prod.toml", ".zsh_history"]
    secret += ["terraform.tfstate.backup", "secrets/db.txt", "me_credentials.csv", ".my.cnf"]
    plain = ["environment.py", "src/key.ts", "keyboard.md", "src/credentials.py"]
    plain += ["src/secrets/manager.py", "secretary/package.json", "config.json", "vite-env.d.ts"]
    plain += ["app.py.bak", "copy.py", "settings.json", "tokens.json", "edit_history.py"]
    assert [name for name in secret + plain if holds_secrets(name, patterns)] == secret
