"""Advises a turn: which files the model must be told about, and which reads are out of date."""

from msgspec.structs import replace

from ctxd.conversations.advisers import Advice, Adviser, CutAdvice, PendingTurn
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.files.draft import stored_of
from ctxd.workspace.files.notice import is_stale, notice_of
from ctxd.workspace.files.tracker import Status, Tracker

# A notice takes at most this share of a turn's budget, or the tokens that one name needs.
_NOTICE_SHARE, _SHORTEST_NOTICE = 0.05, 100


class FileAdviser(Adviser):
    def before_turn(self, pending: PendingTurn) -> Advice | None:
        snapshot, target = pending.snapshot, pending.target
        if not snapshot.key or not stored_of(snapshot).tracking.notices:
            return None
        tracker = _refreshed(pending)
        doubtful = tracker.statuses(
            path
            for path, file in tracker.draft.all().items()
            if file.told or not all(read.holds for read in file.reads)
        )
        news = [status for status in doubtful if _is_news(tracker, status)]
        configuration = target.configuration
        share = max(_SHORTEST_NOTICE, int(_NOTICE_SHARE * target.budget.tokens))
        notice = notice_of(
            tracker,
            news,
            min(configuration.settings.workspace.notice_tokens, share),
            tokenizer_for(target.model, configuration.tokenizer_source(target.model)).count,
        )
        for status in notice.named:
            told = status.file.present if is_stale(status) else b""
            tracker.draft.put(
                status.path, replace(status.file, told=told, told_at=tracker.visibility.now())
            )
        draft = tracker.draft
        return (
            Advice(notice.text, write=draft.write, memo=draft.stored) if draft.is_changed else None
        )

    def before_cut(self, pending: PendingTurn) -> CutAdvice | None:
        if not pending.snapshot.key or not stored_of(pending.snapshot).files:
            return None
        tracker = _refreshed(pending)
        ids = {
            tracker.visibility.call_id(tracker.workspace.root, path, read)
            for path, file in tracker.draft.all().items()
            for read in file.reads
            if not read.holds
        }
        return CutAdvice(ids - {""})


def _refreshed(pending: PendingTurn) -> Tracker:
    tracker = Tracker(pending.snapshot, Workspace(), local=pending.local)
    tracker.refresh()
    return tracker


def _is_news(tracker: Tracker, status: Status) -> bool:
    file = status.file
    told = file.told if tracker.visibility.has(file.told_at) else b""
    if is_stale(status):
        return told != file.present
    # The change that it was told of has been undone.
    return bool(told) and told != file.present and bool(status.shown)
