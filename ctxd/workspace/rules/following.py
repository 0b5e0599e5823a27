"""Keeps a conversation's pins in step with its workspace's rules: one pin for each rule.

So a rule that begins to apply goes at the end of the request, and the prompt cache stays warm.
"""

import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ctxd.caller import Caller
from ctxd.conversations.pins import text_pin
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Pin
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.files.content import has_settled, signature_of
from ctxd.workspace.rules.globs import applies, folders_above
from ctxd.workspace.rules.library import RuleLibrary
from ctxd.workspace.rules.model import Document, Rule
from ctxd.workspace.rules.render import Rendered, render
from ctxd.workspace.text import code_span

_PIN_PREFIX = "ctxd/rules/"
_MOST_NAMED = 20


class FollowedRules:
    """A memo. An ordinary turn only asks the system whether the rules' files have changed."""

    def __init__(self) -> None:
        self.library: RuleLibrary | None = None
        self._basis: object = None
        self._signatures: dict[Path, object] = {}
        self._documents: dict[Rule, Document] = {}
        # The files that have been matched, and the rules that apply.
        self._files: set[str] = set()
        self._applying: set[Rule] = set()
        self._rendered: tuple[object, Rendered] | None = None

    def rendered(
        self,
        snapshot: Snapshot,
        workspace: Workspace,
        files: Collection[str],
        max_tokens: int,
        count: Callable[[str], int],
    ) -> Rendered:
        library = self._current(snapshot, workspace, files)
        if (new := set(files) - self._files) or not self._rendered:
            self._applying |= {rule for rule, each in self._documents.items() if applies(each, new)}
            self._files |= new
        basis = (len(self._applying), max_tokens)
        if not self._rendered or self._rendered[0] != basis:
            own = {rule: each for rule, each in self._documents.items() if rule in self._applying}
            self._rendered = basis, render(library.with_imports(own), max_tokens, count)
            self._signatures = _signatures(library.looked_at)
        return self._rendered[1]

    def _current(
        self, snapshot: Snapshot, workspace: Workspace, files: Collection[str]
    ) -> RuleLibrary:
        settings, folders = snapshot.configuration().settings.workspace, folders_above(files)
        # A pattern may match in a folder that is not watched, so the user's turn reads them again.
        basis = (settings, workspace, folders, len(snapshot.history.turns))
        if (
            not self.library
            or basis != self._basis
            # A dry run's files are not the conversation's.
            or not self._files.issubset(files)
            or self._signatures != _signatures(self._signatures)
            or not self.library.is_as_stored()
        ):
            caller = Caller(snapshot.tenant, workspace.on_disk)
            self.library = RuleLibrary(
                snapshot.database, caller, workspace, settings, folders, writes=False
            )
            self._documents = self.library.documents(self.library.enabled)
            self._basis, self._files, self._applying, self._rendered = basis, set(), set(), None
        return self.library


def with_rules(snapshot: Snapshot, rendered: Rendered | None) -> tuple[Pin, ...]:
    """The conversation's pins, with these rules in the place of earlier ones."""
    pins = [pin for pin in snapshot.properties.pins if not pin.name.startswith(_PIN_PREFIX)]
    for rule, section in rendered.sections.items() if rendered else ():
        pins.append(text_pin(snapshot, section.rstrip(), _PIN_PREFIX + rule.path))
    if rendered and rendered.omitted:
        names = ", ".join(code_span(rule.path) for rule in rendered.omitted[:_MOST_NAMED])
        text = f"These rules apply too, but do not fit here. Read them if you can: {names}."
        pins.append(text_pin(snapshot, text, _PIN_PREFIX))
    return tuple(pins)


def _signatures(paths: Iterable[Path]) -> dict[Path, object]:
    """What is missing is watched through the nearest folder above it."""
    found: dict[Path, object] = {}
    now = time.time_ns()
    for path in paths:
        while path not in found:
            try:
                status = path.stat()
            except (OSError, ValueError):
                if path == path.parent:
                    break
                path = path.parent
            else:
                found[path] = signature_of(status) if has_settled(status, now) else object()
    return found
