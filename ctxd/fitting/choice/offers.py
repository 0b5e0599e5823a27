"""All that could stay beside the recent steps, as pieces; and what a plan needs for those taken."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from ctxd.fitting.choice.files import FileOffers
from ctxd.fitting.choice.room import Room
from ctxd.fitting.choice.selection import Piece
from ctxd.fitting.choice.steps import StepOffers
from ctxd.fitting.draft import Draft
from ctxd.fitting.plan import Edits
from ctxd.fitting.stubs.choice import OUTDATED, SUPERSEDED, At, Bulk, Stubs
from ctxd.fitting.working_set.copies import Copy, write_copies
from ctxd.fitting.working_set.files import FileInPlay, files_in_play

# A later cut looks again at so many hidden steps, and at more for the files that are copied.
_LANDMARKS, _MOST_LANDMARKS = 100, 600
# Reads stay where they are, in the place of a copy, if they take at most this much more.
_IN_PLACE = 1.4


class Choice(Struct, frozen=True):
    # The oldest step that stays, with all after it, and the steps that stay on their own.
    first: int
    apart: list[int]
    edits: Edits
    copies: str
    # The steps that a later cut needs in order to find files and guides again.
    landmarks: list[int]


class Offers:
    def __init__(self, draft: Draft, stubs: Stubs, room: Room, steps: range, free: float) -> None:
        """`steps` may stay. Those before them are hidden, and those after them stay whole."""
        self._draft, self._whole = draft, steps.stop
        plan, history = draft.plan, draft.history
        known = [
            *map(history.step_of, plan.landmarks),
            *range(draft.first_shown_step, history.newest_step + 1),
        ]
        self._in_play = files_in_play(draft.reader, known)
        for file in self._in_play:
            file.follow(steps.stop, draft.goal.outdated)
        self._steps = StepOffers(draft, stubs, dict(self._reads()), room.first_recent)
        self._files = FileOffers(draft, self._steps.outputs)
        guiding = sorted({*known, *map(history.step_of, plan.apart)})
        self.pieces = [
            *self._steps.offer_guides(step for step in guiding if step < steps.stop),
            *self._steps.offer_steps(steps, free),
            *self._files.offer(self._in_play),
        ]

    def first(self, taken: Mapping[Piece, int]) -> int:
        step = self._whole
        while self._steps.steps.get(step - 1) in taken:
            step -= 1
        return step

    def choice(self, taken: Mapping[Piece, int], slack: float) -> Choice:
        """`slack` is the tokens left for completing files, and for leaving reads in place."""
        more = self._files.completions(taken, slack)
        taken, slack = {**taken, **more}, slack - sum(more.values())
        first = self.first(taken)
        guides = [step for step, piece in self._steps.guides.items() if piece in taken]
        whole = {at for at, piece in self._steps.outputs.items() if piece in taken}
        copies = []
        for file, tokens, is_complete in self._files.chosen(taken):
            reads = self._reads_in_place(file, first) if is_complete else None
            cost = sum(self._steps.saving(bulk) for bulk in reads or () if bulk.at not in whole)
            if reads is not None and cost <= min(_IN_PLACE * tokens, tokens + slack):
                slack -= cost - tokens
                whole.update(bulk.at for bulk in reads)
            elif (copy := self._files.copy(file, taken)).excerpts or copy.outline:
                copies.append(copy)
        shown = {*guides, *(step for step, piece in self._steps.steps.items() if piece in taken)}
        edits, apart = (
            self._steps.edits(shown, guides, whole),
            sorted({*guides, *(s for s in shown if s < first)}),
        )
        return Choice(first, apart, edits, write_copies(copies), self._landmarks(copies))

    def _reads(self) -> Iterator[tuple[At, str]]:
        for file in self._in_play:
            current = file.current_reads()
            for at, touch in file.reads.items():
                if touch.call_id in self._draft.goal.outdated:
                    yield at, OUTDATED
                else:
                    yield at, "" if at in current else SUPERSEDED

    def _reads_in_place(self, file: FileInPlay, first: int) -> list[Bulk] | None:
        """The outputs to keep so that the steps from `first` show all that a copy would."""
        edits, current = self._draft.plan.edits, file.current_reads()
        is_hidden = any(each.step < first for each in file.known.sightings())
        if is_hidden or any(position in edits.get(index, ()) for index, position in current):
            return None
        steps = {file.reads[at].step for at in current}
        return [bulk for step in steps for bulk in self._steps.bulk(step) if bulk.at in current]

    def _landmarks(self, copies: list[Copy]) -> list[int]:
        """With any step come all the later ones that touch its files, or a copy could be stale."""
        files_at: dict[int, set[FileInPlay]] = {}
        changed_at: dict[int, set[FileInPlay]] = {}
        for file in self._in_play:
            for touch in file.touches:
                files_at.setdefault(touch.step, set()).add(file)
            for event in file.events:
                changed_at.setdefault(event.step, set()).add(file)
        notable = sorted({*files_at, *self._steps.guides})
        copied = (each.step for copy in copies for e in copy.excerpts for each in e.sightings)
        wanted = {*notable[-_LANDMARKS:], *copied}
        kept, followed = [], set[FileInPlay]()
        for step in sorted({*notable, *changed_at}):
            if step in wanted or not followed.isdisjoint(changed_at.get(step, ())):
                kept.append(step)
                followed.update(files_at.get(step, ()))
        return kept[-_MOST_LANDMARKS:]
