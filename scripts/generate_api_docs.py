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

The package is `ctxd.v1`. [Other languages](other-languages.md) shows how to call it.\
"""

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


def _files() -> list[FileDescriptorProto]:
    protos = ROOT / "protos"
    sources = [path.relative_to(protos).as_posix() for path in protos.rglob("*.proto")]
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "descriptors")
        options = ["-I.", "--include_source_info", f"--descriptor_set_out={compiled}"]
        command = [sys.executable, "-m", "grpc_tools.protoc", *options, *sources]
        subprocess.run(command, cwd=protos, check=True)
        files = FileDescriptorSet.FromString(compiled.read_bytes()).file
    return sorted(files, key=lambda file: (not file.service, file.name))


def page() -> str:
    sections = [Section(file) for file in _files()]
    contents = "\n".join(f"- {_link(section.title)}" for section in sections)
    blocks = [OPENING, contents, *(block for section in sections for block in section.blocks())]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run `make protos`.")
