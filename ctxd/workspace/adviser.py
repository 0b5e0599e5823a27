"""Advises a turn: tracks its files, tells the model of changes, and pins the rules that apply."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.conversations.advisers import Advice, Adviser, CutAdvice, PendingTurn
from ctxd.conversations.state import Pin
from ctxd.conversations.target import Target
from ctxd.errors import CtxdError
from ctxd.fitting.plan import Plan, end_of
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.workspace.boundary import Workspace, workspace_of
from ctxd.workspace.files.draft import stored_of
from ctxd.workspace.files.follower import follow
from ctxd.workspace.files.model import TrackedFile
from ctxd.workspace.files.notice import is_notice, is_stale, notice_of
from ctxd.workspace.files.tracker import Status, Tracker

# A notice takes at most this share of a turn's budget, or the tokens that one name needs.
_NOTICE_SHARE, _SHORTEST_NOTICE = 0.05, 100
_RULES_SHARE = 0.25


class WorkspaceAdviser(Adviser):
    def before_turn(self, pending: PendingTurn) -> Advice | None:
        if not (tracker := _following(pending)):
            return None
        draft = tracker.draft
        notice = _notice(tracker, pending) if draft.tracking.notices else ""
        advice = Advice(notice, pins=_rule_pins(tracker, pending))
        return replace(advice, write=draft.write, memo=draft.stored) if draft.is_changed else advice

    def before_cut(self, pending: PendingTurn) -> CutAdvice | None:
        if not stored_of(pending.snapshot).files:
            return None
        tracker = Tracker(pending.snapshot, Workspace(), local=pending.local)
        tracker.refresh()
        ids = {
            tracker.visibility.call_id(tracker.workspace.root, path, read)
            for path, file in tracker.draft.all().items()
            for read in file.reads
            if not read.holds
        }
        return CutAdvice(ids - {""})


def _following(pending: PendingTurn) -> Tracker | None:
    """A tracker that has taken in the turn's new calls."""
    snapshot, request = pending.snapshot, pending.request
    tracking, named = stored_of(snapshot).tracking, Workspace()
    # A network caller's calls would steer the disk reads of the owner's next turn.
    may_follow = pending.local or not tracking.on_disk
    is_known = request.workspace == tracking.root and tracking.on_disk == pending.local
    if may_follow and not is_known:
        # A folder that has gone is no reason to refuse a turn.
        with suppress(CtxdError):
            named = workspace_of(Caller(snapshot.tenant, pending.local), request.workspace)
    if not (named.root or tracking.root or tracking.notices):
        return None
    tracker = Tracker(snapshot, named, local=pending.local)
    if may_follow and tracker.workspace.root:
        first_new = pending.first_new
        if not tracking.follows:
            first_new, notices = 0, tracking.notices or request.file_notices
            tracker.draft.tracking = replace(tracker.draft.tracking, follows=True, notices=notices)
        follow(tracker, pending.target.policy.file_tools, first_new)
    return tracker


def _rule_pins(tracker: Tracker, pending: PendingTurn) -> tuple[Pin, ...] | None:
    snapshot, target, tracking = pending.snapshot, pending.target, tracker.draft.tracking
    if tracking.rule_tokens is None or tracking.on_disk != tracker.workspace.on_disk:
        return None
    from ctxd.workspace.rules.following import FollowedRules, with_rules

    asked = tracking.rule_tokens or target.configuration.settings.workspace.rules.max_tokens
    rendered = snapshot.memo(FollowedRules, FollowedRules).rendered(
        snapshot,
        tracker.workspace,
        tracker.draft.all(),
        min(asked, int(_RULES_SHARE * target.budget.tokens)),
        _counter(target),
    )
    pins = with_rules(snapshot, rendered)
    return None if pins == snapshot.properties.pins else pins


def _counter(target: Target) -> Callable[[str], int]:
    return tokenizer_for(target.model, target.configuration.tokenizer_source(target.model)).count


def _notice(tracker: Tracker, pending: PendingTurn) -> str:
    tracker.refresh()
    doubtful = tracker.statuses(
        path
        for path, file in tracker.draft.all().items()
        if file.told or not all(read.holds for read in file.reads)
    )
    if not (news := [status for status in doubtful if _is_news(tracker, pending.plan, status)]):
        return ""
    target = pending.target
    configuration = target.configuration
    share = max(_SHORTEST_NOTICE, int(_NOTICE_SHARE * target.budget.tokens))
    notice = notice_of(
        tracker,
        news,
        min(configuration.settings.workspace.notice_tokens, share),
        _counter(target),
    )
    now, after = tracker.visibility.now(), end_of(pending.snapshot.history)
    for status in notice.named:
        told = replace(status.file, told=status.file.present, told_at=now, told_after=after)
        tracker.draft.put(status.path, replace(told, told_unsaved=tracker.is_unsaved(told)))
    return notice.text


def _is_news(tracker: Tracker, plan: Plan, status: Status) -> bool:
    file = status.file
    is_as_told = (file.told, file.told_unsaved) == (file.present, tracker.is_unsaved(file))
    if is_as_told and tracker.visibility.has(file.told_at) and _was_sent(plan, file):
        return False
    # If it is not stale, the change that the model was told of has been undone.
    return is_stale(status) or bool(file.told and status.shown)


def _was_sent(plan: Plan, file: TrackedFile) -> bool:
    """Whether the file's notice was sent. It is lost if the host rewords the message before it."""
    if file.told_after is None or file.told_after < plan.hidden:
        return True
    return any(note.after == file.told_after and is_notice(note.text) for note in plan.notes)
