"""No secret in a file's text is stored or shown, whatever the file is called."""

import base64
import random
import string
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.workspace.masking import masked, readable
from tests.daemons import sqlite_only
from tests.offload.helpers import files_of
from tests.workspace.helpers import write
from tests.workspace.test_edits import Editor, change


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Made here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def key_lines(seed, width=64):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(1192)).decode(), width)


def armoured(lines, kind="RSA PRIVATE KEY"):
    return [f"-----BEGIN {kind}-----", *lines, f"-----END {kind}-----"]


def leaks(secret, text):
    return any(secret[at : at + 8] in text for at in range(max(1, len(secret) - 7)))


HEX = "0123456789abcdef"
TOKEN = f"ghp_{noise(36)}"
TOKENS = [
    TOKEN,
    f"github_pat_{noise(82)}",
    f"glpat-{noise(20)}",
    f"AKIA{noise(16, string.ascii_uppercase + '234567')}",
    f"AIza{noise(35)}",
    f"sk-ant-api03-{noise(93)}AA",
    f"sk-proj-{noise(48)}",
    f"sk_live_{noise(24)}",
    f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    f"hf_{noise(34, string.ascii_letters)}",
    f"npm_{noise(36)}",
    f"SG.{noise(22)}.{noise(43)}",
    f"eyJ{noise(30)}.eyJ{noise(60)}.{noise(43)}",
]
KEY = key_lines(1)


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:7])
@pytest.mark.parametrize("line", ["{}", "connect({}, 1)", 'é😀 = ["{}"]', "GET /?t={}&page=2"])
def test_a_token_is_known_by_its_shape(token, line):
    assert readable(line.format(token)) == line.format("[masked]")


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("aws_secret_access_key = {}", f"{noise(19)}/{noise(20)}"),
        ('  "apiKey": "{}",', noise(32, HEX)),
        ('API_TOKEN: str = "{}"', noise(24)),
        ("export DB_PASSWORD={}", "hunter2!"),
        ("password: '{}'", "SuperSecretHorse"),
        ("<password>{}", "tr0ub4dor"),
        ("url = postgresql://app:{}@db:5432/shop", "p@ss-word"),
        ("curl -H 'Authorization: Bearer {}'", noise(30)),
    ],
)
def test_a_value_is_known_by_what_stands_before_it(line, secret):
    assert readable(line.format(secret)) == line.format("[masked]")


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(armoured(KEY)),
        "\r\n".join(armoured(KEY, "PGP PRIVATE KEY BLOCK")),
        "\n".join(armoured(["Proc-Type: 4,ENCRYPTED", "", *KEY])),
        "\\n".join(armoured(KEY, "PRIVATE KEY")),
        " ".join(armoured(KEY)),
        "\n".join(f'    "{line}\\n" +' for line in armoured(KEY)),
        "\n".join(armoured(KEY)[:3]),
        "\n".join(armoured(KEY)[-2:]),
        "\n".join(KEY[-3:]),
        "\n".join(f"    {line}" for line in KEY[5:9]),
        "\n".join(f"// {line}" for line in KEY[5:9]),
        "\n".join(f'"{line}",' for line in KEY[5:9]),
        "\n".join(key_lines(1, 70)[5:9]),
        KEY[7],
    ],
    ids=lambda text: str(len(text)),
)
def test_any_part_of_a_private_key_is_masked(text):
    assert leaks("".join(KEY), text) and not leaks("".join(KEY), masked(text))


@pytest.mark.parametrize(
    "code",
    [
        "api_key = settings.openai_api_key",
        'token = os.environ["GITHUB_TOKEN"]',
        "credentials = base64.b64encode(pair)",
        "password = form.cleaned_data.password1",
        'password: "${DB_PASSWORD}"',
        '"password": "Password",',
        'cache_key = "user-profile-settings-v2"',
        "lip_sync_controller_factory = s.getElementsByTagNameFast",
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"):\n    return load_private_key(pem)',
        "https://example.com:8080/a@b",
        f"commit {noise(40, HEX)}\n{noise(64, HEX)}\n{'/' * 70}",
        "src/main/java/com/example/shop/orders/OrderServiceImplementationTest",
    ],
)
def test_code_that_only_handles_secrets_stays(code):
    assert masked(code) == code


@given(st.lists(st.text(max_size=5) | st.sampled_from([*TOKENS, *armoured(KEY[:2]), "\n", "pwd="])))
def test_masks_keep_an_editors_positions(pieces):
    def widths(text):
        return [len(line.encode("utf-16-le")) for line in text.split("\n")]

    assert widths(masked("".join(pieces))) == widths("".join(pieces))


@pytest.fixture
def editor(ctx, tmp_path):
    return Editor(ctx, tmp_path)


def all_shown(editor):
    return "".join(str(editor.context(diffs=diffs, max_edits=50)) for diffs in (False, True))


def test_an_edit_shows_all_but_its_secret(editor):
    editor.record("app.py", before="main()\n", after=f"login('{TOKEN}')\nmain()\n")
    editor.record("app.py", change(0, len(f"login('{TOKEN}'"), ", retries=3"))
    assert [edit.new_text for edit in editor.edits()] == ["login('[masked]', retries=3)"]
    editor.ctx.record_excerpt("b.py", f"a = '{TOKEN}'", "a = load()", 3, workspace=editor.root)
    assert "-a = '[masked]'" in editor.context(diffs=True).markdown
    assert not leaks(TOKEN, all_shown(editor))


@pytest.mark.parametrize("secret", ["open sesame", "sésame 🔑 ouvre-toi"])
def test_an_erased_text_stays_out_of_later_edits(editor, daemon, tmp_path, secret):
    secret, unused = f"{secret} {tmp_path.name}", Editor(editor.ctx, tmp_path / "unused")
    unused.root.mkdir()
    line = f"say('{secret}')"
    editor.record("app.py", before="main()\n", after=f"{line}\nmain()\n")
    assert secret in editor.edits()[0].new_text and not unused.edits()
    editor.ctx.erase_text(secret)

    end = len(line.encode("utf-16-le")) // 2 - 1
    editor.record("app.py", change(0, end, ", twice"), before=f"{line}\nmain()\n")
    editor.record("pasted.py", change(0, 0, line), before="")
    unused.insert("other.py", line)
    assert {edit.path: edit.new_text for edit in (*editor.edits(), *unused.edits())} == {
        "app.py": "say('[masked]', twice)",
        "pasted.py": "say('[masked]')",
        "other.py": "say('[masked]')",
    }
    assert not any(secret.encode() in file.read_bytes() for file in files_of(daemon))


def test_a_token_stays_masked_while_it_is_typed_over_and_rubbed_out(editor):
    editor.record("app.py", before="use()\n")
    for at, character in enumerate(TOKEN + "tail5678"):
        editor.record("app.py", change(0, 4 + at, character))
    for at in reversed(range(len(TOKEN + "tail5678"))):
        assert [edit.new_text for edit in editor.edits()] == ["use([masked])"]
        editor.record("app.py", change(0, 4 + at, "", end=(0, 5 + at)))
    assert not editor.edits()


def test_an_edit_in_the_middle_of_a_private_key_shows_none_of_it(editor):
    other = key_lines(2)
    editor.record("deploy.yaml", before="\n".join(armoured(KEY)))
    editor.record("deploy.yaml", change(9, 0, f"{other[3]}\n{other[4]}\n", end=(10, 0)))
    editor.record("deploy.yaml", change(len(KEY) + 1, 0, other[-1][:20], end=(len(KEY) + 1, 99)))
    editor.ctx.record_excerpt("b.yaml", KEY[3], "\n".join(other[3:5]), 9, workspace=editor.root)
    assert len(editor.edits()) == 3
    assert not leaks("".join(KEY + other), all_shown(editor))


CODE = [f"value_{number} = {number}" for number in range(200)]


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_notice_shows_all_of_a_change_but_its_secrets(ctx, chat, tmp_path, on_disk):
    def text(*lines):
        content = "\n".join([*lines, *CODE])
        write(tmp_path, "app.py", content)
        return None if on_disk else content

    chat, other = ctx.conversation(chat.id, tmp_path if on_disk else None), key_lines(2)
    chat.record_file("app.py", content=text(*armoured(KEY)))
    changed = [*KEY[:9], other[9], other[10], *KEY[10:]]
    chat.report_file_change("app.py", text(*armoured(changed), f"login('{TOKEN}')"))
    notice = chat.file_notice()
    assert "+login('[masked]')" in notice and "secrets in this file are masked" in notice
    assert not leaks("".join([*KEY, *other, TOKEN]), notice)


def test_a_change_to_a_secret_alone_is_still_a_change(ctx, chat, tmp_path):
    chat = ctx.conversation(chat.id, tmp_path)
    chat.record_file(write(tmp_path, "app.py", "\n".join([TOKEN, *CODE])))
    write(tmp_path, "app.py", "\n".join([TOKEN[:-4] + "0000", *CODE]))
    assert chat.file_states() == {"app.py": "changed"}
    assert "Read it again" in chat.file_notice()


def test_a_rule_shows_all_but_its_secret(ctx, tmp_path):
    write(tmp_path, "AGENTS.md", f"Push with {TOKEN} to staging.")
    assert "Push with [masked] to staging." in ctx.render_rules(tmp_path).text


@sqlite_only
def test_no_secret_reaches_the_store(editor, chat, daemon):
    token, key = f"ghp_{noise(37)}", key_lines(3)
    editor.record("a.py", before=f"stored_first = '{token}'\n")
    editor.record("a.py", change(1, 0, "\n".join(armoured(key))))
    editor.record("b.py", after=f"b = '{token}'")
    chat.record_file("c.py", content=f"c = '{token}'")
    chat.report_file_change("c.py", "\n".join(armoured(key)))
    stored = b"".join(file.read_bytes() for file in files_of(daemon)).decode("latin-1")
    assert "stored_first" in stored
    assert token[4:] not in stored and not any(line in stored for line in key)
