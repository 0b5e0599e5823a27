"""Other tools' rule files, and conversations that follow them."""

import json
import uuid

import pytest

from ctxd.rpc.services.conversation import ConversationService
from ctxd.rpc.services.rules import RulesService
from ctxd.v1 import conversation_pb2
from ctxd.v1 import rules_pb2 as pb
from tests.daemons import refused
from tests.workspace.agent import TEXT, Agent, openai_chat
from tests.workspace.helpers import REMOTE, write

FILES = ("a.ts", "src/a.ts", "src/ui/b.tsx", "api/x.py", "api/v1/y.py")
ALWAYS, NEVER = (None, *FILES), ()
LONG = "Write small functions.\nName things for what they do.\nTest through public interfaces only."


def front(*lines):
    return "\n".join(["---", *lines, "---", "THE RULE\n"])


FORMATS = [
    *((name, "THE RULE", ALWAYS) for name in ("CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md")),
    *((name, "THE RULE", ALWAYS) for name in (".cursorrules", ".clinerules", ".roorules")),
    (".github/copilot-instructions.md", "THE RULE", ALWAYS),
    (".roo/rules/deep/a.txt", "THE RULE", ALWAYS),
    (".roo/rules-code/a.md", "THE RULE", NEVER),
    ("api/AGENTS.md", "THE RULE", FILES[3:]),
    ("api/v1/claude.md", "THE RULE", FILES[4:]),
    (".cursor/rules/a.mdc", front("description:", "globs: *.py", "alwaysApply: true"), ALWAYS),
    (".cursor/rules/a.mdc", front("globs: *.ts,*.tsx", "alwaysApply: false"), FILES[:3]),
    (".cursor/rules/a.mdc", front('globs: ["src/**/*.{ts,tsx}"]  # code'), FILES[1:3]),
    (".cursor/rules/a.mdc", front("globs:", "alwaysApply: false"), NEVER),
    ("api/.cursor/rules/a.mdc", front("alwaysApply: true"), FILES[3:]),
    ("api/.cursor/rules/a.mdc", front("globs: v1/*.py"), FILES[4:]),
    (".claude/rules/a.md", front("paths:", '  - "*.ts"', "  - api/v1/**"), FILES[::4]),
    (".claude/rules/a.md", front("paths: {src,lib}/**/*.ts"), FILES[1:2]),
    (".claude/rules/a.md", front("paths:", "- api/**", "- '!api/v1/**'"), FILES[3:4]),
    (".clinerules/a.md", front("paths:", '  - "src/**"'), FILES[1:3]),
    (".clinerules/a.md", front("paths: []"), NEVER),
    (".clinerules/a.md", "---\nTHE RULE\n---\nBetween two lines.", ALWAYS),
    (".clinerules/workflows/a.md", "THE RULE", NEVER),
    (".github/instructions/a.instructions.md", front('applyTo: "**/*.ts,**/*.tsx"'), FILES[:3]),
    (".github/instructions/a.instructions.md", front("applyTo: 'api/*.py'"), FILES[3:4]),
    (".github/instructions/a.instructions.md", front('applyTo: "**"'), ALWAYS),
    (".github/instructions/a.instructions.md", "THE RULE", NEVER),
    (".github/instructions/a.md", front('applyTo: "**"'), NEVER),
]


@pytest.mark.parametrize(("name", "text", "expected"), FORMATS)
def test_a_rule_applies_as_in_its_own_tool(ctx, tmp_path, name, text, expected):
    def applying():
        texts = {p: ctx.render_rules(tmp_path, paths=[p] if p else []).text for p in ALWAYS}
        assert not any("alwaysApply" in each or "paths:" in each for each in texts.values())
        return tuple(path for path, each in texts.items() if "THE RULE" in each)

    write(tmp_path, name, text)
    assert applying() == expected
    write(tmp_path, name, ("\n" + text).replace("\n", " \r\n").encode("utf-8-sig"))
    assert applying() == expected


def test_a_described_rule_is_named_and_any_rule_comes_by_name(ctx, tmp_path):
    write(tmp_path, ".cursor/rules/db.mdc", front("description: >", "  Schema changes:", "  how"))
    text = ctx.render_rules(tmp_path).text
    assert "`.cursor/rules/db.mdc`" in text and text.endswith("Schema changes: how")
    assert ctx.render_rules(tmp_path, workflow="db").text.endswith("THE RULE")


def test_nested_rules_are_listed_but_not_those_of_dependencies(ctx, tmp_path):
    for folder in ("app/[id]", "node_modules/x", "build"):
        write(tmp_path, f"{folder}/AGENTS.md", folder)
    write(tmp_path, ".gitignore", "build/\n")
    [rule] = ctx.list_rules(tmp_path).rules
    assert (rule.activation, rule.globs) == (pb.RULE_ACTIVATION_FILES, ["app/[id]/**"])
    paths = ["app/[id]/a.ts", "node_modules/x/a.js", "build/a.js"]
    assert list(ctx.render_rules(tmp_path, paths=paths).included) == [rule]
    ctx.toggle_rule(rule.path, False, workspace=tmp_path), ctx.render_rules(tmp_path)
    assert not ctx.render_rules(tmp_path, paths=paths).text


@pytest.mark.parametrize(
    "odd_line",
    [b"# caf\xe9", b"a\\", b"!", b"[z-a]", b"*a" * 50_000],
    ids=lambda line: repr(line[:9]),
)
def test_an_odd_line_of_gitignore_leaves_the_others_in_force(ctx, tmp_path, odd_line):
    write(tmp_path, "build/AGENTS.md", "1"), write(tmp_path, "src/AGENTS.md", "2")
    write(tmp_path, ".gitignore", odd_line + b"\r\nbuild/\r\n")
    assert [rule.path for rule in ctx.list_rules(tmp_path).rules] == ["src/AGENTS.md"]


@pytest.mark.parametrize(
    ("globs", "cause"),
    [
        ("[z-a]", "malformed"),
        ("!" * 5000, "too long"),
        ("{a,b}" * 30, "too long"),
        ("a.ts," * 5000, "too long"),
    ],
    ids=lambda text: text[:9],
)
def test_a_rule_with_unusable_globs_is_named_and_the_others_apply(ctx, tmp_path, globs, cause):
    write(tmp_path, ".cursor/rules/a.mdc", front(f'globs: "{globs}"'))
    write(tmp_path, "AGENTS.md", "Be brief.")
    rendered = ctx.render_rules(tmp_path, paths=["a.ts"])
    [problem] = rendered.problems
    assert problem.path == ".cursor/rules/a.mdc" and cause in problem.message
    assert [rule.path for rule in rendered.included] == ["AGENTS.md"]


def test_imports_stay_inside_the_boundary(ctx, tmp_path):
    root = tmp_path / "project"
    write(tmp_path, "private.md", "private"), write(root, ".env", "hunter2")
    write(root, "code.md", "quoted"), write(root, "docs/b.md", "Second. @../CLAUDE.md")
    write(root, "docs/a.md", "First. See @b.md.")
    text = "Ask @sam. @docs/a.md @../private.md @.env @gone.md `@code.md`\n```\n@code.md\n```"
    write(root, "CLAUDE.md", text)
    rendered = ctx.render_rules(root)
    assert [rule.path for rule in rendered.included] == ["CLAUDE.md", "docs/a.md", "docs/b.md"]
    assert "Second." in rendered.text and "hunter2" not in rendered.text
    left_out = [problem.message.split()[3] for problem in rendered.problems]
    assert left_out == ["../private.md", ".env", "gone.md"]


def test_a_file_that_several_rules_import_is_for_the_files_of_each(ctx, tmp_path):
    write(tmp_path, "docs/style.md", "See @tabs.md."), write(tmp_path, "docs/tabs.md", "Use tabs.")
    for folder in ("api", "web"):
        write(tmp_path, f"{folder}/CLAUDE.md", "@../docs/style.md")
    agent = Agent(ctx.conversation(uuid.uuid4().hex, workspace=tmp_path))
    agent.chat.follow_rules()
    agent.read(path=write(tmp_path, "api/a.py", TEXT).as_posix())
    agent.read(path=write(tmp_path, "web/b.py", TEXT).as_posix())
    sent = json.dumps(agent.turn())
    assert "`docs/tabs.md`, for `api/**`, `web/**`" in sent and sent.count("Use tabs.") == 1
    write(tmp_path, ".claude/rules/a.md", "---\npaths: api/*.py\n---\n@../../docs/style.md")
    write(tmp_path, ".claude/rules/b.md", "@../../docs/style.md")
    agent.work(1)
    assert "`docs/tabs.md`\\n\\nUse tabs." in json.dumps(agent.turn())


def test_no_text_comes_twice(ctx, tmp_path):
    write(tmp_path, "AGENTS.md", f"# Agents\n\n{LONG}"), write(tmp_path, "CLAUDE.md", "@AGENTS.md")
    write(tmp_path, "GEMINI.md", f"# Gemini\n\n{LONG}\n\nBe brief.")
    write(tmp_path, ".cursor/rules/a.mdc", f"---\nalwaysApply: true\n---\n{LONG}\n")
    (tmp_path / ".clinerules").symlink_to("AGENTS.md")
    rendered = ctx.render_rules(tmp_path)
    assert rendered.text.count(LONG) == 1 and "Be brief." in rendered.text
    assert [rule.path for rule in rendered.included] == ["AGENTS.md", "GEMINI.md"]


def test_a_pattern_in_the_settings_matches_or_is_named(new_daemon, tmp_path):
    write(tmp_path, "docs/a.md", "1"), write(tmp_path, "docs/b.png", "2")
    write(tmp_path, "api/STYLE.md", "3")
    daemon = new_daemon()
    entries = ["docs/*.{md,txt}", "**/STYLE.md", "doc/*.md", "RULES.md"]
    daemon.home.settings.write_text(f"[workspace.rules]\nrules = {json.dumps(entries)}\n")
    with daemon.client() as ctx:
        listing = ctx.list_rules(tmp_path)
    assert [rule.path for rule in listing.rules] == ["docs/a.md", "api/STYLE.md"]
    assert [problem.path for problem in listing.problems] == entries[2:]


@pytest.fixture
def agent(ctx, tmp_path):
    write(tmp_path, "src/app.py", TEXT), write(tmp_path, "AGENTS.md", "Never push.")
    return Agent(ctx.conversation(uuid.uuid4().hex, workspace=tmp_path))


def test_a_conversation_follows_its_rules(ctx, agent, tmp_path):
    write(tmp_path, "src/AGENTS.md", "Use tabs.")
    assert [rule.path for rule in agent.chat.follow_rules().included] == ["AGENTS.md"]
    first = agent.turn()["messages"]
    assert "Never push." in json.dumps(first) and "Use tabs." not in json.dumps(first)
    agent.read()
    second = agent.turn()["messages"]
    assert second[: len(first)] == first and "Use tabs." in second[-1]["content"]

    def sent():
        agent.work(1)
        return json.dumps(agent.turn())

    write(tmp_path, "AGENTS.md", "Always ask."), write(tmp_path, ".roo/rules/a.md", "Be brief.")
    agent.work(40)
    text = sent()
    assert [text.count(each) for each in ("Always ask.", "Use tabs.", "Be brief.")] == [1, 1, 1]
    assert "Never push." not in text
    ctx.toggle_rule("src/AGENTS.md", False, workspace=tmp_path)
    assert "Use tabs." not in sent()
    agent.chat.pin("Mine."), agent.chat.follow_rules(False)
    assert "Always ask." not in sent() and "Mine." in sent()


def test_rules_that_do_not_fit_are_named_and_never_refuse_a_turn(agent, tmp_path):
    write(tmp_path, "CLAUDE.md", "large " * 7000)
    agent.chat.follow_rules()
    sent = json.dumps(agent.turn())
    assert "Never push." in sent and "`CLAUDE.md`" in sent and "large large" not in sent


def test_rules_need_a_workspace(ctx):
    with refused("NO_WORKSPACE"):
        ctx.conversation(uuid.uuid4().hex).follow_rules()


def test_a_named_pin_replaces_its_earlier_text(agent):
    for text in ("First plan.", "Second plan."):
        agent.chat.pin(text, name="plan"), agent.work(1)
        sent = json.dumps(agent.turn())
    assert "Second plan." in sent and "First plan." not in sent
    assert [pin.name for pin in agent.chat.describe().pins] == ["plan"]
    assert agent.chat.unpin("plan") and "plan." not in json.dumps(agent.turn())


def test_a_network_caller_follows_the_rules_that_it_sent(new_core, tmp_path):
    write(tmp_path, "AGENTS.md", "On the daemon's disk.")
    core, agent, root = new_core(), Agent(None), str(tmp_path)
    rules = RulesService(core)
    rules.follow_rules(
        pb.FollowRulesRequest(conversation_id="a", workspace=root, enabled=True), REMOTE
    )

    def sent(text):
        files = [pb.RuleFile(path="src/AGENTS.md", text=text)]
        rules.send_rules(pb.SendRulesRequest(workspace=root, files=files), REMOTE)
        turn = conversation_pb2.PrepareRequest(conversation_id="a")
        turn.request.body = json.dumps(openai_chat(agent.steps)).encode()
        reply = ConversationService(core).prepare(turn, REMOTE).SerializeToString()
        assert b"daemon's disk" not in reply
        return text.encode() in reply

    assert not sent("Use tabs.")
    agent.read()
    assert sent("Use tabs.") and sent("Use spaces.")
