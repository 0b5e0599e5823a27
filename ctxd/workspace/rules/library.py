"""The rules and workflows that apply in a workspace, with their toggles.

A local caller's are files, and every use synchronises the toggles with them. A network caller's are
the ones it sent.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.errors import CtxdError, InvalidArgument, NotFound, ResourceExhausted
from ctxd.settings.workspace import WorkspaceSettings
from ctxd.store import rules as store
from ctxd.store.database import Database
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.masking import masked_bytes
from ctxd.workspace.rules.convert import convert_to_folder
from ctxd.workspace.rules.folders import Folder, folders_of, problem_of
from ctxd.workspace.rules.model import MAX_RULE_BYTES, MAX_RULES, Kind, Problem, Rule, Scope

_FIRST_FILE = {Kind.RULE: "default-rules.md", Kind.WORKFLOW: "default-workflow.md"}


class Conversion(NamedTuple):
    # Where the text is now. Empty if there was no file to convert.
    path: str = ""
    kept_backup: str = ""


class Library:
    """One call's view. `rules` has the global ones first."""

    def __init__(
        self, database: Database, caller: Caller, workspace: Workspace, settings: WorkspaceSettings
    ) -> None:
        self._database, self._caller, self._workspace = database, caller, workspace
        self._shelves = {Scope.GLOBAL: store.Shelf(caller.tenant, "", caller.local)}
        if workspace.root:
            self._shelves[Scope.WORKSPACE] = store.Shelf(
                caller.tenant, workspace.root, caller.local
            )
        self._folders = list(folders_of(workspace, settings)) if caller.local else []
        self._found_in: dict[Rule, Folder] = {}
        self.problems: list[Problem] = []
        self.rules: list[Rule] = []
        self._synchronise()

    def find(self, path: str, kind: Kind | None = None) -> Rule:
        """By its path, or by its file's name if that is unambiguous."""
        rules = [rule for rule in self.rules if kind in (None, rule.kind)]
        wanted = posixpath.normpath(path.replace("\\", "/"))
        found = [r for r in rules if wanted in (r.path, f"{self._workspace.root}/{r.path}")]
        if not found and Path(wanted).is_absolute() and wanted.isprintable():
            folders = ((r, self._found_in.get(replace(r, enabled=True))) for r in rules)
            found = [r for r, folder in folders if folder and folder.is_at(r.path, wanted)]
        found = found or [r for r in rules if wanted in _short_names(r.path)]
        if kind is Kind.WORKFLOW:
            # The workspace's workflow takes the place of a global one of the same name.
            found = [rule for rule in found if rule.scope is Scope.WORKSPACE] or found
        if not found:
            problem = f"There is no such {kind or 'rule or workflow'}. List them for their paths."
            raise NotFound("RULE_NOT_FOUND", problem)
        if len(found) > 1:
            problem = f"{len(found)} files have that name. Give the whole path."
            raise InvalidArgument("AMBIGUOUS_RULE", problem)
        return found[0]

    def toggle(self, rule: Rule, enabled: bool) -> Rule:
        with self._database.writing() as connection:
            store.toggle(connection, self._shelves[rule.scope], (rule.kind, rule.path), enabled)
        return replace(rule, enabled=enabled)

    def texts(self, rules: Iterable[Rule]) -> dict[Rule, str]:
        """A file that cannot be read joins `problems` instead."""
        if not self._caller.local:
            with self._database.reading() as connection:
                sent = {s: store.contents(connection, shelf) for s, shelf in self._shelves.items()}
            return {
                rule: sent[rule.scope].get((rule.kind, rule.path), b"").decode() for rule in rules
            }
        texts = {}
        for rule in rules:
            try:
                if folder := self._found_in.get(replace(rule, enabled=True)):
                    texts[rule] = folder.read(rule.path)
            except (OSError, CtxdError) as error:
                self.problems.append(problem_of(rule.path, error))
        return texts

    def send(self, files: Mapping[store.Name, bytes]) -> None:
        """Replace the workspace's files, or with no workspace the global ones."""
        if self._caller.local:
            problem = "The daemon reads a local caller's rules from disk. Save them there."
            raise InvalidArgument("RULES_ARE_ON_DISK", problem)
        if len(files) > MAX_RULES or any(len(text) > MAX_RULE_BYTES for text in files.values()):
            problem = f"Send at most {MAX_RULES:,} files of {MAX_RULE_BYTES >> 10} KiB each."
            raise ResourceExhausted("RULES_TOO_LARGE", problem)
        shelf = store.Shelf(self._caller.tenant, self._workspace.root, on_disk=False)
        stored = {name: masked_bytes(text) for name, text in files.items()}
        with self._database.writing() as connection:
            for name in store.toggles(connection, shelf).keys() - files.keys():
                store.remove(connection, shelf, name)
            store.put(connection, shelf, stored)
        self._synchronise()

    def convert(self, kind: Kind, path: str) -> Conversion:
        """Only a folder of the workspace that the settings name; by default the first."""
        self._caller.require_local("convert a rules file")
        wanted = posixpath.normpath(path) if path else ""
        folder = next(
            (
                folder
                for folder in self._folders
                if (folder.scope, folder.kind) == (Scope.WORKSPACE, kind)
                # Other tools expect AGENTS.md and its like to be files.
                and not PurePosixPath(folder.path).suffix
                and wanted in ("", folder.path)
            ),
            None,
        )
        if not folder:
            problem = f"Name a workspace, and one of its {kind} folders from [workspace.rules]."
            raise InvalidArgument("NOT_A_RULES_FOLDER", problem)
        self._workspace.locate(folder.name)
        old = next((r for r in self.rules if (r.kind, r.path) == (kind, folder.path)), None)
        if not old or replace(old, enabled=True) not in self._found_in:
            return Conversion()
        parent, name = posixpath.split(folder.name)
        backup = convert_to_folder(self._workspace.locate(parent) / name, _FIRST_FILE[kind])
        self._synchronise()
        new = self.toggle(replace(old, path=f"{old.path}/{_FIRST_FILE[kind]}"), old.enabled)
        return Conversion(new.path, posixpath.join(parent, backup.name) if backup else "")

    def _synchronise(self) -> None:
        # Read before the walk, so that a rule that another call adds is not taken to have gone.
        with self._database.reading() as connection:
            known = {
                Rule(scope, Kind(kind), path): enabled
                for scope, shelf in self._shelves.items()
                for (kind, path), enabled in sorted(store.toggles(connection, shelf).items())
            }
        present = self._walk(known) if self._caller.local else known
        if changed := known.keys() ^ present:
            with self._database.writing() as connection:
                for rule in changed:
                    shelf, name = self._shelves[rule.scope], (rule.kind, rule.path)
                    if rule in known:
                        store.remove(connection, shelf, name)
                    else:
                        store.put(connection, shelf, {name: b""})
        self.rules = [replace(rule, enabled=known.get(rule, True)) for rule in present]

    def _walk(self, known: Iterable[Rule]) -> dict[Rule, None]:
        self._found_in, self.problems = {}, []
        seen: defaultdict[Kind, set[Path]] = defaultdict(set)
        present: dict[Rule, None] = {}
        for folder in self._folders:
            for found in folder.walk(seen[folder.kind]):
                if isinstance(found, Rule):
                    present[found], self._found_in[found] = None, folder
                    continue
                self.problems.append(found)
                # What cannot be seen for now has not vanished.
                present |= {r: None for r in known if f"{r.path}/".startswith(f"{found.path}/")}
        return present


def _short_names(path: str) -> tuple[str, str]:
    return PurePosixPath(path).name, PurePosixPath(path).stem
