"""The rules and workflows that apply in a workspace, with their toggles.

A local caller's are files, and every use synchronises the toggles with them. A network caller's are
the ones it sent.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.conversations.erased_texts import tenant_needles
from ctxd.errors import CtxdError, InvalidArgument, NotFound, ResourceExhausted
from ctxd.messages import masking
from ctxd.settings.workspace import RulesSettings, WorkspaceSettings
from ctxd.store import rules as store
from ctxd.store.database import Database
from ctxd.workspace.boundary import Workspace
from ctxd.workspace.masking import masked_bytes
from ctxd.workspace.rules.convert import convert_to_folder
from ctxd.workspace.rules.folders import NESTED, Folder, entries_of, folders_of, problem_of
from ctxd.workspace.rules.formats import document_of, format_of, imports_in, only_imports
from ctxd.workspace.rules.globs import Subfolders, matcher
from ctxd.workspace.rules.model import (
    MAX_RULE_BYTES,
    MAX_RULES,
    Activation,
    Document,
    Kind,
    Problem,
    Rule,
    Scope,
)
from ctxd.workspace.text import with_newlines

_FIRST_FILE = {Kind.RULE: "default-rules.md", Kind.WORKFLOW: "default-workflow.md"}
_ONLY_FILES = (".cursorrules", ".roorules")
# A file that counts only while a folder has no rule.
_FALLBACKS = {".roorules": ".roo/rules/"}
_MOST_IMPORTS = 100
# Most workspaces lack most of these, which is no problem.
_DEFAULTS = RulesSettings()
_DEFAULT_ENTRIES = (
    *(*_DEFAULTS.rules, *_DEFAULTS.workflows),
    *(*_DEFAULTS.global_rules, *_DEFAULTS.global_workflows),
)


class Conversion(NamedTuple):
    # Where the text is now. Empty if there was no file to convert.
    path: str = ""
    kept_backup: str = ""


class RuleLibrary:
    """One call's view. `rules` has the global ones first."""

    def __init__(
        self,
        database: Database,
        caller: Caller,
        workspace: Workspace,
        settings: WorkspaceSettings,
        subfolders: Iterable[str] | None = None,
        *,
        writes: bool = True,
    ) -> None:
        """Nested rules are looked for in some `subfolders`, or by default in all."""
        self._settings, self._writes, self._is_whole = settings, writes, subfolders is None
        self.subfolders: list[str] = []
        if workspace.on_disk and (subfolders is None or subfolders):
            own = Subfolders(workspace)
            self.subfolders = own.search() if subfolders is None else own.among(subfolders)
        self._database, self._caller, self._workspace = database, caller, workspace
        self._rule_sets = {Scope.GLOBAL: store.RuleSet(caller.tenant, "", caller.local)}
        if workspace.root:
            self._rule_sets[Scope.WORKSPACE] = store.RuleSet(
                caller.tenant, workspace.root, caller.local
            )
        self._folders = (
            list(folders_of(workspace, settings, self.subfolders)) if caller.local else []
        )
        # The files and folders on which its rules depend.
        self.looked_at = {Path(workspace.root, name) for name in self.subfolders}
        self._found_in: dict[Rule, Folder] = {}
        self.problems: list[Problem] = []
        self.rules: list[Rule] = []
        self._synchronise()

    @property
    def enabled(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.enabled and rule.kind is Kind.RULE]

    def is_as_stored(self) -> bool:
        """Whether the toggles, and a network caller's texts, are still those that it read."""
        return self._stored == self._read_stored()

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
            store.toggle(connection, self._rule_sets[rule.scope], (rule.kind, rule.path), enabled)
        return replace(rule, enabled=enabled)

    def documents(self, rules: Iterable[Rule]) -> dict[Rule, Document]:
        """A file that cannot be read joins `problems` instead."""
        documents = {}
        for rule in rules:
            key = replace(rule, enabled=True)
            try:
                if folder := self._found_in.get(key):
                    text, base = folder.read(rule.path), folder.base
                elif not self._caller.local:
                    text, base = self._stored[key].content.decode(), self._base_of(rule.path)
                else:
                    continue
                if rule.kind is Kind.WORKFLOW:
                    documents[rule] = Document(with_newlines(text).strip())
                    continue
                document = document_of(rule.path, text, base)
                if document.globs:
                    matcher(document.globs)
                documents[rule] = document
            except (OSError, CtxdError) as error:
                self._note(problem_of(rule.path, error))
        return documents

    def with_imports(self, documents: Mapping[Rule, Document]) -> dict[Rule, Document]:
        """Each file that a rule imports comes after it, once, unless it is switched off."""
        found: dict[Rule, Document] = {}
        off = {rule.path for rule in self.rules if not rule.enabled}
        followed: set[tuple[Rule, tuple[str, ...]]] = set()

        def add(rule: Rule, document: Document, folder: Folder | None, hops: int) -> None:
            text = document.text
            found[rule] = document = found.get(rule, document).also_for(document)
            if (
                not (folder and hops)
                or (rule, document.patterns) in followed
                or document.activation is Activation.DESCRIBED
            ):
                return
            followed.add((rule, document.patterns))
            paths = imports_in(text)[:_MOST_IMPORTS]
            imported = [each for path in paths if (each := self._imported(folder, rule, path))]
            if len(imported) == len(paths) and only_imports(text):
                found[rule] = replace(document, text="")
            for place, body in imported:
                other = Rule(rule.scope, rule.kind, place.path)
                if place.path not in off and len(found) < MAX_RULES:
                    own = replace(document, text=with_newlines(body).strip(), is_import=True)
                    add(other, documents.get(other, own).also_for(own), place, hops - 1)

        for rule, document in documents.items():
            hops = format_of(rule.path).hops if rule.kind is Kind.RULE else 0
            add(rule, document, self._found_in.get(replace(rule, enabled=True)), hops)
        return found

    def _imported(self, folder: Folder, rule: Rule, path: str) -> tuple[Folder, str] | None:
        try:
            place = folder.beside(rule.path, path)
            self.looked_at.add(place.place(place.path))
            return place, place.read(place.path)
        except (OSError, CtxdError) as error:
            # A person's or a package's name starts with an @ too.
            is_no_file = isinstance(error, OSError) or error.reason in (
                "NOT_A_FILE",
                "INVALID_PATH",
            )
            if not is_no_file or path.startswith(".") or path.endswith(".md"):
                cause = problem_of(path, error)
                self._note(
                    Problem(rule.path, f"Its import of {cause.path} is left out. {cause.message}")
                )
            return None

    def _base_of(self, path: str) -> str:
        """The subfolder that a network caller's rule is for."""
        for entry in self._settings.rules.rules:
            if entry != (tail := entry.removeprefix(NESTED)):
                base, found, _ = f"/{path}/".rpartition(f"/{tail}/")
                if found and not base.startswith("/."):
                    return base.lstrip("/")
        return ""

    def _note(self, problem: Problem) -> None:
        if len(self.problems) < MAX_RULES and problem not in self.problems:
            self.problems.append(problem)

    def send(self, files: Mapping[store.Name, bytes]) -> None:
        """Replace the workspace's files, or with no workspace the global ones."""
        if self._caller.local:
            problem = "The daemon reads a local caller's rules from disk. Save them there."
            raise InvalidArgument("RULES_ARE_ON_DISK", problem)
        if len(files) > MAX_RULES or any(len(text) > MAX_RULE_BYTES for text in files.values()):
            problem = f"Send at most {MAX_RULES:,} files of {MAX_RULE_BYTES >> 10} KiB each."
            raise ResourceExhausted("RULES_TOO_LARGE", problem)
        rule_set = store.RuleSet(self._caller.tenant, self._workspace.root, on_disk=False)
        with self._database.reading() as connection:
            erased = tenant_needles(connection, self._caller.tenant)
        stored = {name: masked_bytes(masking.masked(text, erased)) for name, text in files.items()}
        with self._database.writing() as connection:
            for name in store.of_rule_set(connection, rule_set).keys() - files.keys():
                store.remove(connection, rule_set, name)
            store.put(connection, rule_set, stored)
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
                and not (PurePosixPath(folder.path).suffix or folder.path in _ONLY_FILES)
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

    def _read_stored(self) -> dict[Rule, store.Stored]:
        with self._database.reading() as connection:
            return {
                Rule(scope, Kind(kind), path): stored
                for scope, rule_set in self._rule_sets.items()
                for (kind, path), stored in sorted(store.of_rule_set(connection, rule_set).items())
            }

    def _synchronise(self) -> None:
        # Read before the walk, so that a rule that another call adds is not taken to have gone.
        self._stored = self._read_stored()
        known = {rule: stored.enabled for rule, stored in self._stored.items()}
        present = self._walk(known) if self._caller.local else known
        if self._writes and (changed := [r for r in known.keys() ^ present if self._is_settled(r)]):
            with self._database.writing() as connection:
                for rule in changed:
                    rule_set, name = self._rule_sets[rule.scope], (rule.kind, rule.path)
                    if rule in known:
                        store.remove(connection, rule_set, name)
                    else:
                        store.put(connection, rule_set, {name: b""})
        self.rules = [replace(rule, enabled=known.get(rule, True)) for rule in present]

    def _is_settled(self, rule: Rule) -> bool:
        """A rule in a folder that was not searched has not gone."""
        is_new = rule not in self._stored
        return (
            self._is_whole or is_new or not os.path.lexists(f"{self._workspace.root}/{rule.path}")
        )

    def _walk(self, known: Iterable[Rule]) -> dict[Rule, None]:
        self._found_in, self.problems = {}, []
        seen: defaultdict[Kind, set[Path]] = defaultdict(set)
        present: dict[Rule, None] = {}
        matched = set(_DEFAULT_ENTRIES)
        for folder in self._folders:
            preferred = _FALLBACKS.get(folder.path)
            if preferred and any(rule.path.startswith(preferred) for rule in present):
                continue
            self.looked_at.add(place := folder.place(folder.path))
            matched |= {folder.entry} if os.path.lexists(place) else set()
            for found in folder.walk(seen[folder.kind]):
                matched.add(folder.entry)
                self.looked_at.add(folder.place(found.path))
                if isinstance(found, Rule):
                    present[found], self._found_in[found] = None, folder
                    continue
                self.problems.append(found)
                # What cannot be seen for now has not vanished.
                present |= {r: None for r in known if f"{r.path}/".startswith(f"{found.path}/")}
        self.looked_at.update(*seen.values())
        for _, _, entry in entries_of(self._workspace, self._settings):
            if entry not in matched and (self._is_whole or not entry.startswith(NESTED)):
                self._note(Problem(entry, "This entry of [workspace.rules] matches no file."))
        return present


def _short_names(path: str) -> tuple[str, str]:
    return PurePosixPath(path).name, PurePosixPath(path).stem
