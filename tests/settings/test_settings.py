import asyncio
import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxd.caller import Caller
from ctxd.errors import FailedPrecondition, InvalidArgument, PermissionDenied
from ctxd.home import Home
from ctxd.rpc.core import Core
from ctxd.rpc.services.model import ModelService
from ctxd.rpc.services.settings import SettingsService
from ctxd.v1 import model_pb2
from ctxd.v1 import settings_pb2 as pb

COMMENTED = """\
# My settings
[size]
mode = "fixed"  # saves money
fixed_tokens = 20_000

# The laptop
[models."llama3.1"]
window = 8192
"""


@pytest.mark.parametrize(
    ("policy", "tokens"),
    [
        ({}, 107_008),
        ({"max_tokens": 50_000}, 50_000),
        ({"mode": "fixed", "fixed_tokens": 2000}, 2000),
        ({"mode": "fixed", "fixed_tokens": 2000, "min_tokens": 3000}, 3000),
        ({"mode": "fixed", "fixed_tokens": 10**6}, 107_008),
        ({"mode": "percentage", "percentage": 25}, 32_000),
        ({"mode": "percentage", "percentage": 25, "max_tokens": 30_000}, 30_000),
        ({"mode": "percentage", "percentage": 100, "min_tokens": 10**6}, 107_008),
    ],
)
def test_size_policy(own, policy, tokens):
    own.update_settings({"size": policy})
    assert own.budget("gpt-4o").tokens == tokens


def test_a_form_is_saved_by_provider_and_model_and_reset(own):
    own.update_size_policy(pb.SizePolicy(mode=pb.SIZE_MODE_FIXED, fixed_tokens=9000))
    own.update_size_policy(pb.SizePolicy(fixed_tokens=7000), provider="anthropic")
    saved = own.update_size_policy(pb.SizePolicy(fixed_tokens=5000), "claude-opus-4-1")
    assert (saved.mode, saved.fixed_tokens, saved.truncate) == (pb.SIZE_MODE_FIXED, 5000, True)
    models = ("gpt-4o", "claude-haiku-4-5", "claude-opus-4-1-20250805")
    assert [own.budget(model).tokens for model in models] == [9000, 7000, 5000]
    assert own.update_size_policy(model="claude-opus-4-1", reset_first=True).fixed_tokens == 7000

    text = own.size_policy(text=True)
    assert (text.min_lines, text.max_lines, text.min_tokens, text.max_tokens) == (
        10,
        500,
        100,
        4000,
    )
    assert own.update_size_policy(text, "m", "ollama", text=True) == text
    with pytest.raises(InvalidArgument, match=r"size\.min_lines is not a setting"):
        own.update_size_policy(text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_update_changes_nothing_else_in_the_file(own, file, newline):
    file.write_text(COMMENTED, newline=newline)
    own.update_settings({"size.mode": "auto", 'models."llama3.1".window': 4096})
    wanted = COMMENTED.replace('"fixed"', '"auto"').replace("8192", "4096")
    assert file.read_bytes() == wanted.replace("\n", newline).encode()


@pytest.mark.parametrize(
    "layout",
    [
        'size.mode = "fixed"\ntext.max_lines = 20',
        'size = { mode = "fixed" }\nmodels = { a = { window = 5 } }',
        '[models.a]\nwindow = 5\n[size]\nmode = "fixed"\n[models.b]\nwindow = 6\n',
        '[size]\nmode = "fixed"\n[models]\na.window = 5\nb.window = 6\n',
    ],
)
def test_any_layout_can_be_updated_and_reset(own, file, layout):
    file.write_text(layout)
    before = own.settings()
    values = {"size.max_tokens": 900, "models.a.size.max_tokens": 800, "models.c.window": 7}
    own.update_settings(values)
    assert own.settings() == before | values
    own.reset_settings()
    assert not any(each.is_set for each in own.describe_settings().settings)


def test_every_listed_setting_can_be_written_back(own):
    defaults = own.settings()
    own.update_settings({key: value for key, value in defaults.items() if value is not None})
    assert own.settings() == defaults


def test_reset_keeps_comments_and_other_settings(own, file):
    file.write_text(COMMENTED)
    own.reset_settings("size")
    assert own.settings("size.mode") == {"size.mode": "auto"}
    assert own.limits("llama3.1").window == 8192
    assert "# The laptop" in file.read_text()
    with pytest.raises(InvalidArgument, match="Use size"):
        own.reset_settings("sise")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("size.mod", "auto", "size.mod is not a setting. Use mode"),
        ("size.mode", "Fixed", 'size.mode must be one of "auto"'),
        ("size.percentage", 0.5, "size.percentage is wrong"),
        ("size.percentage", float("nan"), "size.percentage is wrong"),
        ("size.fixed_tokens", 2**40, "size.fixed_tokens is wrong"),
        ("size", 3, "size is wrong: expected a table"),
        ("size.mode.deeper", 3, "size.mode.deeper is not a setting"),
        ("text.min_lines", 600, "text.min_lines is 600, above max_lines of 500"),
        ("models.a.text.max_tokens", 50, "models.a.text.min_tokens is 100, above"),
        ('models."a.b".window', "big", 'models."a.b".window is wrong'),
        ("models.gpt-4.1.window", 5, "Quote a name"),
        ("models.a.window", None, "Reset it"),
        ("models.a.tokenizer", "\ud800", "half of a character"),
        ("tenants.a.size.mode", "auto", "tenants is not a setting"),
        ("size mode", 1, "A key is dotted"),
    ],
)
def test_a_wrong_update_is_named_and_saves_nothing(own, file, key, value, words):
    file.write_text(COMMENTED)
    with pytest.raises(InvalidArgument) as raised:
        own.update_settings({"size.max_tokens": 9000, key: value})
    assert words in raised.value.message
    assert file.read_text() == COMMENTED


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[size]\nmode = fixed", "line 2"),
        (b"[size]\n# caf\xe9", "Line 2 is not UTF-8"),
        ("[size]\nmode = \u201cfixed\u201d".encode(), "retype or remove the left double quotation"),
        ("[size]\r\n\u00a0mode = 1".encode(), "line 2.*no-break space"),
        (b"```toml\n[size]\n```", "remove the Markdown fence"),
        (b'[models.a]\ntokenizer = "C:\\Users\\a.json"', "in single quotes"),
        (b"[Size]", "Size is not a setting. Use size"),
        (b'[models.a.size]\nfixed_tokens = "9"', "models.a.size.fixed_tokens"),
        (b"tenants = 1", "tenants must hold"),
    ],
)
def test_a_broken_file_stops_calls_until_it_is_corrected(own, file, content, words):
    file.write_bytes(content)
    for call in (
        own.budget,
        own.reset_settings,
        lambda: own.update_settings({"size.mode": "auto"}),
    ):
        with pytest.raises(FailedPrecondition, match=words):
            call()
    assert file.read_bytes() == content
    file.write_text(COMMENTED)
    assert own.budget().tokens == 20_000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(own, file, encoding):
    file.write_text(COMMENTED, encoding, newline="\r\n")
    own.update_settings({"size.min_tokens": 1})
    assert own.budget().tokens == 20_000


def test_each_edit_by_hand_applies_to_the_next_call(own, file):
    for tokens in range(1000, 1020):
        file.write_text(f"size.max_tokens = {tokens}")
        assert own.budget().tokens == tokens


def test_a_linked_file_stays_a_link(own, file, tmp_path):
    (tmp_path / "dotfile").write_text(COMMENTED)
    file.symlink_to(tmp_path / "dotfile")
    own.update_settings({"size.fixed_tokens": 77})
    assert tomllib.loads((tmp_path / "dotfile").read_text())["size"]["fixed_tokens"] == 77


def test_updates_at_once_are_all_kept(own):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: own.update_settings({f"models.m{n}.window": n}), range(1, 17)))
    assert sorted(own.settings("models").values()) == list(range(1, 17))


def test_tenants_inherit_and_reset_apart(own):
    own.update_settings({"size.mode": "fixed", "size.fixed_tokens": 9000})
    own.update_settings({"size.fixed_tokens": 500, "size.min_tokens": 400}, tenant="a")
    assert [own.size_policy(tenant=name).fixed_tokens for name in ("a", "b")] == [500, 9000]
    assert own.size_policy(tenant="a").mode == pb.SIZE_MODE_FIXED
    with pytest.raises(InvalidArgument, match=r"In \[tenants.a\], size.min_tokens"):
        own.update_settings({"size.max_tokens": 300})
    own.reset_settings()
    assert own.size_policy(tenant="a").fixed_tokens == 500
    own.reset_settings(tenant="a")
    assert own.settings(tenant="a") == own.settings()


def test_a_network_caller_reads_only_its_own_figures(tmp_path):
    async def new_core():
        return Core(Home(tmp_path), idle_timeout=0)

    core, caller = asyncio.run(new_core()), Caller("a", local=False)
    service, models = SettingsService(core), ModelService(core)
    core.home.settings.write_text("""
        models.m.tokenizer = "/private/tokenizer.json"
        models."/private/m.gguf".window = 5
        tenants.a.size.max_tokens = 700
        tenants.private.size.mode = "broken"
    """)
    shown = service.get_settings(pb.GetSettingsRequest(), caller)
    assert pb.Setting(key="size.max_tokens", value_json="700", is_set=True) in shown.settings
    assert "private" not in str(shown) and not shown.path
    assert not models.list_models(model_pb2.ListModelsRequest(query="private"), caller).total
    for method, request in [
        (service.get_settings, pb.GetSettingsRequest(tenant="private")),
        (service.get_size_policy, pb.GetSizePolicyRequest(scope={"tenant": "private"})),
        (service.get_statistics, pb.GetStatisticsRequest(tenant="private")),
        (service.update_settings, pb.UpdateSettingsRequest()),
        (service.reset_settings, pb.ResetSettingsRequest()),
        (service.update_size_policy, pb.UpdateSizePolicyRequest()),
        (service.reset_statistics, pb.ResetStatisticsRequest()),
        (models.refresh_catalogue, model_pb2.RefreshCatalogueRequest(source=str(tmp_path))),
        (models.reset_catalogue, model_pb2.ResetCatalogueRequest()),
    ]:
        with pytest.raises(PermissionDenied):
            method(request, caller)
    core.home.settings.write_text("[tenants.private]\n[tenants.private]")
    with pytest.raises(FailedPrecondition, match="line 2") as raised:
        service.get_settings(pb.GetSettingsRequest(), caller)
    assert "private" not in raised.value.message
    core.close()


def test_commands(settings_daemon, file):
    run = settings_daemon.run
    run("settings", "set", "size.mode", "fixed", "size.truncate", "false")
    changed = json.loads(run("settings", "get", "--changed", "--json").stdout)
    assert changed == {"size.mode": "fixed", "size.truncate": False}
    assert run("settings", "reset", check=False).returncode == 2
    run("settings", "reset", "--all")
    assert tomllib.loads(run("settings", "get", "size").stdout)["size"]["mode"] == "auto"


def test_fitting_obeys_the_size_policy_and_its_switch(own):
    roles = ["user", "assistant"] * 30 + ["user"]
    messages = [{"role": role, "content": f"{n} " + "word " * 100} for n, role in enumerate(roles)]
    body = {"model": "gpt-4o", "messages": messages}
    own.update_settings({"providers.openai.size": {"mode": "fixed", "fixed_tokens": 2000}})
    for fitted in (own.fit(body), own.conversation("on").prepare(body)):
        assert fitted.tokens <= fitted.report.budget.tokens == 2000
    own.update_settings({"size.truncate": False})
    assert own.fit(body).body == own.conversation("off").prepare(body).body == body
