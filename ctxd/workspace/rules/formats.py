"""What each tool's rule files mean: which count, when each applies, and what it imports. No I/O."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.workspace.rules.model import Activation, Document
from ctxd.workspace.text import with_newlines

_Fields = dict[str, str]

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^ ?([A-Za-z][\w-]*) *:", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
_LISTED = re.compile(r"(?:\{[^{}\n]*\}|[^,\n])+")
_CODE = re.compile(
    r"^[ \t]*(`{3,}|~{3,}).*?(?:^[ \t]*\1|\Z)|(?<!`)(`++)[^`\n]++\2|<!--.*?(?:-->|\Z)",
    re.DOTALL | re.MULTILINE,
)
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |\S)+)")
_EVERY_FILE = frozenset(("**", "**/*"))


def _by_cursor(fields: _Fields, document: Document) -> Document:
    if _scalar(fields.get("alwaysapply", "")).lower() == "true":
        return document
    # As in .gitignore, a bare name matches in any folder.
    globs = [each if "/" in each else _anywhere(each) for each in _listed(fields.get("globs", ""))]
    return _for_files(document, globs) if globs else _on_request(document)


def _by_claude(fields: _Fields, document: Document) -> Document:
    return _for_files(document, _listed(fields.get("paths", "")))


def _by_cline(fields: _Fields, document: Document) -> Document:
    if fields.get("paths", "").replace(" ", "") == "[]":
        return replace(document, activation=Activation.MANUAL)
    return _by_claude(fields, document)


def _by_copilot(fields: _Fields, document: Document) -> Document:
    if {"coding-agent", "cloud-agent"} & set(_listed(fields.get("excludeagent", ""))):
        return replace(document, activation=Activation.MANUAL)
    globs = _listed(fields.get("applyto", ""))
    return _for_files(document, globs) if globs else _on_request(document)


class Format(NamedTuple):
    # For the path, with a slash before it.
    place: str
    # Which of the files there are rules.
    files: str = ""
    # None if the format has no front matter.
    applied: Callable[[_Fields, Document], Document] | None = None
    # How deep `@path` imports go.
    hops: int = 0


_FORMATS = (
    Format(r"/\.cursor/rules/|\.mdc$", r"\.mdc?$", _by_cursor, hops=1),
    Format(r"/\.claude/rules/", r"\.md$", _by_claude, hops=4),
    Format(r"/\.github/instructions/|\.instructions\.md$", r"\.instructions\.md$", _by_copilot),
    Format(r"/\.clinerules/(?:workflows|hooks|skills)/", r"(?!)"),
    Format(r"/\.clinerules$", "", _by_cline),
    Format(r"/\.clinerules/|/\.cline/rules/", r"\.(?:md|txt)$", _by_cline),
    Format(r"/claude(?:\.local)?\.md$", hops=4),
    Format(r"/gemini\.md$", hops=5),
    Format(""),
)


def format_of(path: str) -> Format:
    return next(each for each in _FORMATS if re.search(each.place, f"/{path.lower()}"))


def is_rule(path: str) -> bool:
    return bool(re.search(format_of(path).files, path.lower()))


def document_of(path: str, text: str, folder: str = "") -> Document:
    """`folder` is the one that a nested rule is for."""
    text, applied = with_newlines(text), format_of(path).applied
    document = Document(text.strip(), folder=folder)
    if applied:
        fields, body = _split(text)
        description = _scalar(fields.get("description", ""))
        document = applied(fields, Document(body.strip(), folder=folder, description=description))
    is_nested = folder and document.activation is Activation.ALWAYS
    return replace(document, activation=Activation.FILES) if is_nested else document


def imports_in(text: str) -> list[str]:
    """The paths after an `@`, outside code and comments."""
    found = _IMPORT.findall(_CODE.sub(" ", text))
    paths = (each.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)") for each in found)
    return list(dict.fromkeys(filter(None, paths)))


def only_imports(text: str) -> bool:
    return not _IMPORT.sub("", text).strip()


def _split(text: str) -> tuple[_Fields, str]:
    """Front matter only looks like YAML: Cursor writes `globs: *.ts,*.tsx`, which YAML refuses."""
    found = _FRONT_MATTER.match(text)
    if not found or (found[1].strip() and not _KEY.search(found[1])):
        return {}, text
    _, *parts = _KEY.split(found[1])
    values = (_COMMENT.sub("", value).strip() for value in parts[1::2])
    return dict(zip(map(str.lower, parts[::2]), values, strict=True)), text[found.end() :]


def _scalar(value: str) -> str:
    value = " ".join(re.sub(r"\A[>|][+-]?\s", "", value).split()).strip("\"'")
    return "" if value in ("null", "~") else value


def _listed(value: str) -> list[str]:
    """A list in either of YAML's styles, or a text with commas."""
    value = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    items = (re.sub(r"\A\s*-(?:\s|\Z)|\A[>|][+-]?\Z", "", each) for each in _LISTED.findall(value))
    return [item.removeprefix("./") for each in items if (item := _scalar(each).strip())]


def _anywhere(glob: str) -> str:
    return "!" * glob.startswith("!") + posixpath.join("**", glob.removeprefix("!"))


def _for_files(document: Document, globs: list[str]) -> Document:
    if not globs or (_EVERY_FILE & set(globs) and not any(g.startswith("!") for g in globs)):
        return document
    # People write a nested rule's globs from its folder, or from the root.
    own = tuple(glob.removeprefix(f"{document.folder}/") for glob in globs)
    return replace(document, activation=Activation.FILES, globs=own)


def _on_request(document: Document) -> Document:
    activation = Activation.DESCRIBED if document.description else Activation.MANUAL
    return replace(document, activation=activation)
