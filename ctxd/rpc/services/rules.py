"""RulesService."""

from collections.abc import AsyncIterator

from msgspec.structs import asdict

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.errors import FailedPrecondition
from ctxd.rpc.arguments import check_not_negative
from ctxd.rpc.core import Core
from ctxd.rpc.wakeups import Wakeups
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import rules_pb2 as pb
from ctxd.workspace.boundary import workspace_of
from ctxd.workspace.rules.library import Library
from ctxd.workspace.rules.model import Kind, Rule, Scope
from ctxd.workspace.rules.render import render

# For changes to the folders, and toggles set through another daemon.
_POLL_SECONDS = 0.5


class RulesService:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._wakeups = Wakeups(core)

    def list_rules(self, request: pb.ListRulesRequest, caller: Caller) -> pb.ListRulesResponse:
        library = self._library(caller, request.workspace)
        return pb.ListRulesResponse(rules=map(_rule, library.rules), problems=_problems(library))

    def send_rules(self, request: pb.SendRulesRequest, caller: Caller) -> pb.SendRulesResponse:
        library = self._library(caller, request.workspace)
        name = workspace_of(caller, request.workspace).name
        library.send({(_kind(f.kind), name(f.path)): f.text.encode() for f in request.files})
        self._wakeups.wake(caller.tenant)
        return pb.SendRulesResponse(rules=map(_rule, library.rules))

    def toggle_rule(self, request: pb.ToggleRuleRequest, caller: Caller) -> pb.ToggleRuleResponse:
        library = self._library(caller, request.workspace)
        rule = library.toggle(library.find(request.path), request.enabled)
        self._wakeups.wake(caller.tenant)
        return pb.ToggleRuleResponse(rule=_rule(rule))

    async def watch_rules(
        self, request: pb.WatchRulesRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchRulesResponse]:
        known: dict[tuple[Scope, Kind, str], Rule] | None = None
        with self._wakeups.listening(caller.tenant) as woken:
            while True:
                library = await self._core.run(self._library, caller, request.workspace)
                old = known or {}
                now = {(r.scope, r.kind, r.path): r for r in library.rules}
                if now != known:
                    yield pb.WatchRulesResponse(
                        changed=[_rule(r) for name, r in now.items() if old.get(name) != r],
                        removed=[_rule(r) for name, r in old.items() if name not in now],
                    )
                known = now
                await self._wakeups.wait(woken, _POLL_SECONDS)

    def convert_rules_file(
        self, request: pb.ConvertRulesFileRequest, caller: Caller
    ) -> pb.ConvertRulesFileResponse:
        done = self._library(caller, request.workspace).convert(_kind(request.kind), request.path)
        self._wakeups.wake(caller.tenant)
        return pb.ConvertRulesFileResponse(path=done.path, kept_backup=done.kept_backup)

    def render_rules(
        self, request: pb.RenderRulesRequest, caller: Caller
    ) -> pb.RenderRulesResponse:
        check_not_negative(request, "max_tokens")
        configuration = self._core.engine.configurations.get(caller.tenant)
        library = self._library(caller, request.workspace)
        if request.workflow:
            rules = [library.find(request.workflow, Kind.WORKFLOW)]
            if not rules[0].enabled:
                raise FailedPrecondition("WORKFLOW_DISABLED", "That workflow is off. Switch it on.")
        else:
            rules = [rule for rule in library.rules if rule.enabled and rule.kind is Kind.RULE]
        rendered = render(
            library.texts(rules),
            request.max_tokens or configuration.settings.workspace.rules.max_tokens,
            tokenizer_for(request.model, configuration.tokenizer_source(request.model)).count,
        )
        return pb.RenderRulesResponse(
            text=rendered.text,
            tokens=rendered.tokens,
            included=map(_rule, rendered.included),
            omitted=map(_rule, rendered.omitted),
            problems=_problems(library),
        )

    def _library(self, caller: Caller, root: str) -> Library:
        settings = self._core.engine.configurations.get(caller.tenant).settings.workspace
        return Library(self._core.engine.database, caller, workspace_of(caller, root), settings)


def _kind(kind: int) -> Kind:
    return Kind.WORKFLOW if kind == pb.RULE_KIND_WORKFLOW else Kind.RULE


def _rule(rule: Rule) -> pb.Rule:
    scope, kind = enum_value(pb.RuleScope, rule.scope), enum_value(pb.RuleKind, rule.kind)
    return pb.Rule(path=rule.path, scope=scope, kind=kind, enabled=rule.enabled)


def _problems(library: Library) -> list[pb.RuleProblem]:
    return [pb.RuleProblem(**asdict(problem)) for problem in library.problems]
