"""Writes docs/api.md from the protos' comments: generate_api_docs.py [--check]"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    ServiceDescriptorProto,
)

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/api.md"
OPENING = """\
# API reference

<!-- `make protos` writes this page from the comments in protos/ctxd/v1. Edit those. -->

This page lists every gRPC call of the daemon, in the package `ctxd.v1`. The \
[clients](clients.md) wrap these calls, and [Other languages](other-languages.md) shows how to \
make them yourself. A *host* is the program that calls a model, such as an editor or an agent.

## Ten calls that most hosts use

The first three make a whole agent loop.\
"""
# Each call, its name in Python, and when to make it.
FIRST_CALLS = (
    (
        "ConversationService.Prepare",
        "chat.prepare",
        "Before each model call: get a request that fits.",
    ),
    (
        "ConversationService.RecordUsage",
        "chat.record_usage",
        "After the reply: pass on the provider's count.",
    ),
    (
        "ConversationService.ReportError",
        "chat.report_error",
        "After a provider's error: learn whether to try again.",
    ),
    ("ConversationService.Pin", "chat.pin", "To keep a text in every later request."),
    (
        "OffloadService.GetContextTools",
        "ctx.context_tools",
        "Once: get the tools with which the model reads what was cut.",
    ),
    ("OffloadService.CallTool", "chat.call_tool", "When the model calls one of those tools."),
    ("CondenseService.Condense", "chat.condense", "When the user asks for a summary."),
    ("TokenService.Count", "ctx.count", "To count a request's tokens, and store nothing."),
    ("ModelService.GetLimits", "ctx.limits", "To look up a model's window and prices."),
    (
        "ProxyService.CreateBaseUrl",
        "ctx.base_url",
        "In the place of the first three, if an SDK makes the calls.",
    ),
)
# Who needs each proto file, and what for. The page has them in this order.
AUDIENCES = {
    "Every host": {
        "conversation": "Fit each turn; pin, fork and undo.",
        "offload": "Store large output, and read back what was cut.",
        "condense": "Replace old messages with a summary.",
        "proxy": "Base URLs for SDKs and agents.",
    },
    "Programs that store nothing": {
        "token": "Count tokens.",
        "model": "Limits, prices and providers' errors.",
        "truncation": "Fit one request.",
        "text": "Fit terminal or log text.",
    },
    "Editors": {
        "file_context": "Which files the model has seen, and which have changed.",
        "edit_history": "The user's recent edits.",
        "rules": "Rule files such as AGENTS.md.",
    },
    "Tools that look back": {
        "trace": "Past turns, and where a phrase went.",
        "log": "Read and replay agents' logs.",
        "inspector": "Serve the inspector to a browser.",
    },
    "Operators": {
        "settings": "Settings and statistics.",
        "housekeeping": "Delete, redact, export and import.",
        "daemon": "Status, backups and tenants.",
    },
    "All of them": {
        "message": "Requests and messages.",
        "report": "The options of fitting, and its report.",
    },
}

# Where a declaration is in its file, as protoc reports it: field numbers and indexes in turn.
Place = tuple[int, ...]
_SYNTAX = FileDescriptorProto.SYNTAX_FIELD_NUMBER
_SERVICE = FileDescriptorProto.SERVICE_FIELD_NUMBER
_MESSAGE = FileDescriptorProto.MESSAGE_TYPE_FIELD_NUMBER
_ENUM = FileDescriptorProto.ENUM_TYPE_FIELD_NUMBER
_METHOD = ServiceDescriptorProto.METHOD_FIELD_NUMBER
_FIELD = DescriptorProto.FIELD_FIELD_NUMBER
_ONEOF = DescriptorProto.ONEOF_DECL_FIELD_NUMBER
_VALUE = EnumDescriptorProto.VALUE_FIELD_NUMBER


class Section:
    """One proto file, as Markdown blocks."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self._file = file
        places = file.source_code_info.location
        self._comments = {tuple(each.path): each.leading_comments for each in places}
        topic = Path(file.name).stem.capitalize()
        self.title = file.service[0].name if file.service else f"{topic} types"

    def blocks(self) -> Iterator[str]:
        file = self._file
        yield f"## {self.title}"
        yield f"Defined in [{file.name}](../protos/{file.name})."
        yield self._comment(_SYNTAX)
        for index, service in enumerate(file.service):
            yield from self._service(service, (_SERVICE, index))
        for index, message in enumerate(file.message_type):
            yield from self._message(message, (_MESSAGE, index))
        for index, enum in enumerate(file.enum_type):
            yield from self._enum(enum, (_ENUM, index))

    def _service(self, service: ServiceDescriptorProto, place: Place) -> Iterator[str]:
        yield self._comment(*place)
        for index, method in enumerate(service.method):
            request = "a stream of " * method.client_streaming + _link(method.input_type)
            reply = "a stream of " * method.server_streaming + _link(method.output_type)
            yield f"### {service.name}.{method.name}"
            yield f"Takes {request}, and gives {reply}."
            yield self._comment(*place, _METHOD, index)

    def _message(self, message: DescriptorProto, place: Place) -> Iterator[str]:
        yield f"### {message.name}"
        yield self._comment(*place)
        rows = [
            (f"`{field.name}`", _type(field), self._comment(*place, _FIELD, index))
            for index, field in enumerate(message.field)
        ]
        yield _table(("field", "type", "meaning"), rows)
        for index, oneof in enumerate(message.oneof_decl):
            if members := [f"`{f.name}`" for f in message.field if _is_in_oneof(f, index)]:
                comment = self._comment(*place, _ONEOF, index)
                yield f"`{oneof.name}` is one of {', '.join(members)}. {comment}"

    def _enum(self, enum: EnumDescriptorProto, place: Place) -> Iterator[str]:
        yield f"### {enum.name}"
        yield self._comment(*place)
        rows = [
            (f"`{value.name}`", str(value.number), self._comment(*place, _VALUE, index))
            for index, value in enumerate(enum.value)
        ]
        yield _table(("value", "number", "meaning"), rows)

    def _comment(self, *place: int) -> str:
        lines = (line.strip() for line in self._comments.get(place, "").splitlines())
        text = re.sub(r"(?<=[^\n])\n(?!\n|- )", " ", "\n".join(lines).strip())
        # Outside backticks, these would be read as markup.
        return re.sub(r"(`[^`]*`)|[<*]", lambda found: found[1] or f"\\{found[0]}", text)


def _is_in_oneof(field: FieldDescriptorProto, index: int) -> bool:
    is_member = field.HasField("oneof_index") and not field.proto3_optional
    return is_member and field.oneof_index == index


def _type(field: FieldDescriptorProto) -> str:
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    is_repeated = field.label == FieldDescriptorProto.LABEL_REPEATED
    return "repeated " * is_repeated + "optional " * field.proto3_optional + name


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    return f"[{name}](#{name.lower().replace(' ', '-')})"


def _table(heading: tuple[str, str, str], rows: list[tuple[str, str, str]]) -> str:
    if not rows:
        return ""
    lines = (
        " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in row)
        for row in (heading, ("---",) * 3, *rows)
    )
    return "\n".join(f"| {line} |" for line in lines)


def _files() -> dict[str, FileDescriptorProto]:
    protos = ROOT / "protos"
    sources = [path.relative_to(protos).as_posix() for path in protos.rglob("*.proto")]
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "descriptors")
        options = ["-I.", "--include_source_info", f"--descriptor_set_out={compiled}"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *sources]
        subprocess.run(command, cwd=protos, check=True)
        files = FileDescriptorSet.FromString(compiled.read_bytes()).file
    return {Path(file.name).stem: file for file in files}


def page() -> str:
    files = _files()
    sections = {name: Section(files[name]) for each in AUDIENCES.values() for name in each}
    if unlisted := files.keys() - sections.keys():
        sys.exit(f"Add {', '.join(sorted(unlisted))} to AUDIENCES in {__file__}.")
    first = [
        (f"[{call.partition('.')[2]}](#{call.replace('.', '').lower()})", f"`{python}`", when)
        for call, python, when in FIRST_CALLS
    ]
    contents = [
        ("" if at else audience, _link(sections[name].title), purpose)
        for audience, purposes in AUDIENCES.items()
        for at, (name, purpose) in enumerate(purposes.items())
    ]
    blocks = [
        OPENING,
        _table(("call", "in Python", "when"), first),
        "## Services, by who needs them",
        _table(("who", "service", "for"), contents),
        *(block for section in sections.values() for block in section.blocks()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run `make protos`.")
