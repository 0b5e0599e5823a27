"""RulesService."""

from collections.abc import AsyncIterator, Sequence
from itertools import count

from msgspec.structs import asdict, replace

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.transition import Transition
from ctxd.errors import FailedPrecondition, NotFound
from ctxd.rpc.arguments import check_not_negative, checked_id
from ctxd.rpc.core import Core
from ctxd.rpc.wakeups import Wakeups
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import rules_pb2 as pb
from ctxd.workspace.boundary import workspace_of
from ctxd.workspace.files.draft import stored_of
from ctxd.workspace.files.tracker import Tracker
from ctxd.workspace.masking import readable
from ctxd.workspace.rules.following import FollowedRules, with_rules
from ctxd.workspace.rules.globs import applies, folders_above
from ctxd.workspace.rules.library import RuleLibrary
from ctxd.workspace.rules.model import Activation, Document, Kind, Rule
from ctxd.workspace.rules.render import render

# For changes to the folders, and toggles set through another daemon.
_POLL_SECONDS = 0.5
# Searching every folder for new nested rules costs more.
_POLLS_PER_SEARCH = 20


class RulesService:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._wakeups = Wakeups(core)

    def list_rules(self, request: pb.ListRulesRequest, caller: Caller) -> pb.ListRulesResponse:
        library = self._library(caller, request.workspace)
        rules = _described(library, library.rules)
        return pb.ListRulesResponse(rules=rules, problems=_problems(library))

    def send_rules(self, request: pb.SendRulesRequest, caller: Caller) -> pb.SendRulesResponse:
        library = self._library(caller, request.workspace)
        name = workspace_of(caller, request.workspace).name
        library.send({(_kind(f.kind), name(f.path)): f.text.encode() for f in request.files})
        self._wakeups.wake(caller.tenant)
        return pb.SendRulesResponse(rules=_described(library, library.rules))

    def toggle_rule(self, request: pb.ToggleRuleRequest, caller: Caller) -> pb.ToggleRuleResponse:
        library = self._library(caller, request.workspace)
        rule = library.toggle(library.find(request.path), request.enabled)
        self._wakeups.wake(caller.tenant)
        return pb.ToggleRuleResponse(rule=_described(library, [rule])[0])

    async def watch_rules(
        self, request: pb.WatchRulesRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchRulesResponse]:
        def look(subfolders: set[str] | None) -> dict[Rule, pb.Rule]:
            library = self._library(caller, request.workspace, subfolders)
            keys = (replace(rule, enabled=True) for rule in library.rules)
            return dict(zip(keys, _described(library, library.rules), strict=True))

        known: dict[Rule, pb.Rule] | None = None
        with self._wakeups.listening(caller.tenant) as woken:
            for number in count():
                old = known or {}
                subfolders = folders_above(rule.path for rule in old)
                now = await self._core.run(look, subfolders if number % _POLLS_PER_SEARCH else None)
                if now != known:
                    yield pb.WatchRulesResponse(
                        changed=[rule for key, rule in now.items() if old.get(key) != rule],
                        removed=[rule for key, rule in old.items() if key not in now],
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
        if request.workflow:
            library = self._library(caller, request.workspace)
            documents = library.documents([_named(library, request.workflow)])
            documents = {r: replace(d, activation=Activation.ALWAYS) for r, d in documents.items()}
        else:
            files = list(map(workspace_of(caller, request.workspace).name, request.paths))
            library = self._library(caller, request.workspace, folders_above(files))
            documents = library.documents(library.enabled)
            documents = {rule: each for rule, each in documents.items() if applies(each, files)}
        documents = library.with_imports(documents)
        rendered = render(
            documents,
            request.max_tokens or configuration.settings.workspace.rules.max_tokens,
            tokenizer_for(request.model, configuration.tokenizer_source(request.model)).count,
        )
        return pb.RenderRulesResponse(
            text=rendered.text,
            tokens=rendered.tokens,
            included=[_rule(rule, documents[rule]) for rule in rendered.sections],
            omitted=[_rule(rule, documents[rule]) for rule in rendered.omitted],
            problems=_problems(library),
        )

    def follow_rules(
        self, request: pb.FollowRulesRequest, caller: Caller
    ) -> pb.FollowRulesResponse:
        check_not_negative(request, "max_tokens")
        id = checked_id(request.conversation_id, "conversation_id")
        named = workspace_of(caller, request.workspace)

        def follow(snapshot: Snapshot) -> tuple[Transition | None, pb.FollowRulesResponse]:
            if stored_of(snapshot).tracking.on_disk:
                caller.require_local("follow the rules of a conversation that is tracked on disk")
            tracker, reply = Tracker(snapshot, named, local=caller.local), pb.FollowRulesResponse()
            draft, tokens = tracker.draft, request.max_tokens if request.enabled else None
            draft.tracking = replace(draft.tracking, rule_tokens=tokens)
            if request.enabled:
                reply = _followed(tracker, request.max_tokens)
            transition = draft.transition()
            if transition and not request.enabled:
                after = transition.after.with_properties(pins=with_rules(snapshot, None))
                transition = replace(transition, after=after)
            return transition, reply

        return self._core.engine.conversations.apply(caller.tenant, id, follow, create=True)

    def _library(
        self, caller: Caller, root: str, subfolders: set[str] | None = None
    ) -> RuleLibrary:
        settings = self._core.engine.configurations.get(caller.tenant).settings.workspace
        workspace = workspace_of(caller, root)
        return RuleLibrary(self._core.engine.database, caller, workspace, settings, subfolders)


def _named(library: RuleLibrary, name: str) -> Rule:
    try:
        rule = library.find(name, Kind.WORKFLOW)
    except NotFound:
        rule = library.find(name)
    if not rule.enabled:
        raise FailedPrecondition("WORKFLOW_DISABLED", f"That {rule.kind} is off. Switch it on.")
    return rule


def _followed(tracker: Tracker, max_tokens: int) -> pb.FollowRulesResponse:
    if not tracker.workspace.root:
        problem = "This conversation has no workspace, so it has no rules. Name one."
        raise FailedPrecondition("NO_WORKSPACE", problem)
    snapshot, followed = tracker.snapshot, FollowedRules()
    configuration, model = (
        snapshot.configuration(),
        snapshot.last.turn.model if snapshot.last else "",
    )
    rendered = followed.rendered(
        snapshot,
        tracker.workspace,
        tracker.draft.all(),
        max_tokens or configuration.settings.workspace.rules.max_tokens,
        tokenizer_for(model, configuration.tokenizer_source(model)).count,
    )
    library = followed.library
    assert library
    return pb.FollowRulesResponse(
        included=_described(library, list(rendered.sections)),
        omitted=_described(library, rendered.omitted),
        problems=_problems(library),
    )


def _kind(kind: int) -> Kind:
    return Kind.WORKFLOW if kind == pb.RULE_KIND_WORKFLOW else Kind.RULE


def _described(library: RuleLibrary, rules: Sequence[Rule]) -> list[pb.Rule]:
    documents = library.documents(rule for rule in rules if rule.kind is Kind.RULE)
    return [_rule(rule, documents.get(rule)) for rule in rules]


def _rule(rule: Rule, document: Document | None) -> pb.Rule:
    scope, kind = enum_value(pb.RuleScope, rule.scope), enum_value(pb.RuleKind, rule.kind)
    message = pb.Rule(path=rule.path, scope=scope, kind=kind, enabled=rule.enabled)
    if document and rule.kind is Kind.RULE:
        message.activation = enum_value(pb.RuleActivation, document.activation)
        message.description = readable(document.description)
        message.globs.extend(document.patterns)
    return message


def _problems(library: RuleLibrary) -> list[pb.RuleProblem]:
    return [pb.RuleProblem(**asdict(problem)) for problem in library.problems]
