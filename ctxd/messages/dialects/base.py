"""What every dialect can do: read an entry, edit it in place, and write the few that ctxd adds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, TypeVar

from ctxd.errors import InvalidArgument
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

T = TypeVar("T")

# Anthropic's, which typed messages use too, and OpenAI's.
CACHE_MARKER = "cache_control"
CACHE_MARKERS = (CACHE_MARKER, "prompt_cache_breakpoint")
_JSON_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}


class Dialect(ABC):
    name: ClassVar[str]
    history_key: ClassVar[str]
    content_key: ClassVar[str] = "content"
    # All results of a step go in one user message, before anything else in it.
    results_share_entry: ClassVar[bool] = False
    # The history opens with the user, and no message is empty.
    strict_turns: ClassVar[bool] = False
    unique_call_ids: ClassVar[bool] = False
    # Each call and each piece of reasoning is an entry of its own.
    itemised: ClassVar[bool] = False
    # The history holds protobuf messages, which the host converts before a provider sees them.
    is_typed: ClassVar[bool] = False
    # Reasoning without a signature is refused, whichever model reads it.
    signs_reasoning: ClassVar[bool] = False
    # No text may be added while one of the provider's own calls is running.
    waits_for_own_calls: ClassVar[bool] = False
    # Every server of this dialect accepts earlier turns without their reasoning.
    old_reasoning_is_optional: ClassVar[bool] = True
    # OpenAI has published what a message in this dialect costs.
    framing_is_documented: ClassVar[bool] = False
    # The entry that loads a deferred tool holds its definition, and not only its name.
    loads_hold_definitions: ClassVar[bool] = False

    @abstractmethod
    def read(self, entry: Json) -> Message:
        """Blocks in the entry's order, with no origin yet."""

    @abstractmethod
    def replace(self, entry: Json, block: Block, text: str) -> None:
        """Make the block say `text`. For a call, `text` is its new arguments."""

    @abstractmethod
    def result_entry(self, caller: Json, call: Block, text: str) -> Json | None:
        """An entry that answers `call` with an error, or None if no result of its kind can."""

    def user_entry(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def text_part(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def parts(self, entry: Json) -> list[Json]:
        """The entry's content as a list, whichever way it is spelled."""
        content = entry.get(self.content_key) or []
        if isinstance(content, str):
            return [self.text_part(content)]
        return content if isinstance(content, list) else [content]

    def with_parts(self, entry: Json, parts: list[Json]) -> Json:
        return entry | {self.content_key: parts}

    def marked_text(self, text: str, parts: Iterable[Json]) -> str | list[Json]:
        """Content that says `text`, with the last cache marker of the parts that it replaces."""
        return [self.text_part(text) | markers] if (markers := _markers(parts)) else text

    def remove(self, entry: Json, blocks: Iterable[Block]) -> None:
        for block in sorted(blocks, key=lambda block: block.path, reverse=True):
            if not block.path:
                entry.clear()
            elif entry:
                del locate(entry, block.path[:-1])[block.path[-1]]

    def disown(self, entry: Json) -> None:  # noqa: B027
        """Drop what ties the entry to reasoning that is no longer sent."""

    def can_disown(self, entry: Json) -> bool:
        """Whether the model's entry is still accepted without the reasoning that led to it."""
        return True

    def adopt(self, entry: Json) -> None:  # noqa: B027
        """Make an entry that another provider's model wrote acceptable to this one."""

    def rename_call(self, part: Json, call_id: str) -> None:
        """Give a call or a result another id. Needed only where ids must be unique."""
        raise NotImplementedError

    def model_text(self, text: str) -> Json:
        """What can take the place of one of the model's blocks."""
        return self.text_part(text)

    def replace_part(self, entry: Json, block: Block, text: str) -> None:
        """Replace text or an opaque part's JSON, or put text in the place of media."""
        part = locate(entry, block.path)
        if isinstance(part, str):
            locate(entry, block.path[:-1])[block.path[-1]] = text
        elif block.kind is Kind.TEXT:
            part["text"] = text
        elif block.kind is Kind.OPAQUE and not block.media:
            part.update(loads(text))
        else:
            overwrite(part, self.text_part(text) | _markers([part]))


def overwrite(part: Json, other: Json) -> None:
    part.clear()
    part.update(other)


def locate(value: Any, path: JsonPath) -> Any:
    for key in path:
        value = value[key]
    return value


def field(holder: Json, key: str, expected: type[T], *, required: bool = False) -> T:
    """A field of the expected type; the type's empty value if it is optional and absent."""
    value = holder.get(key)
    if isinstance(value, expected):
        return value
    if value is None and not required:
        return expected()
    raise malformed(f'"{key}" must be {_JSON_NAMES[expected]}')


def peek(holder: Any, key: str, expected: type[T]) -> T:
    """Like `field`, but whatever has another shape counts as absent."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, expected) else expected()


def objects(holder: Json, key: str) -> list[Json]:
    items = field(holder, key, list)
    for item in items:
        if not isinstance(item, dict):
            raise malformed(f'"{key}" must hold objects only')
    return items


def read_role(entry: Json, roles: dict[str, Role], default: str | None = None) -> Role:
    role = entry.get("role") or default
    if not isinstance(role, str) or role not in roles:
        raise malformed(f'"role" must be one of {", ".join(roles)}')
    return roles[role]


def malformed(problem: str) -> InvalidArgument:
    return InvalidArgument("MALFORMED_REQUEST", problem)


def opaque(
    part: Json, path: JsonPath, loads: tuple[str, ...] = (), *, opens: str = "", answers: str = ""
) -> Block:
    """`opens` and `answers` are ids of calls that the provider runs itself."""
    # An SDK's `model_dump()` spells out each field that is absent.
    text = to_text({key: value for key, value in part.items() if value is not None})
    return Block(
        Kind.OPAQUE,
        path,
        text,
        call_id=opens,
        loads=loads,
        stays_open=bool(opens),
        parent_id=answers,
    )


def _markers(parts: Iterable[Json]) -> Json:
    return {key: part[key] for part in parts for key in CACHE_MARKERS if part.get(key)}


def media_block(path: JsonPath, media: Media, *, image: bool) -> Block:
    return Block(Kind.IMAGE if image else Kind.OPAQUE, path, media=media)


def media_at(url: str, detail: str = "") -> Media:
    """Media given by a URL, which may be a data URL."""
    if not url.startswith("data:"):
        return Media(url=url, detail=detail)
    header, _, data = url.partition(",")
    return Media(header.removeprefix("data:").partition(";")[0], data, detail=detail)


def result_block(
    path: JsonPath,
    parts: Sequence[Block],
    call_id: str,
    name: str = "",
    *,
    is_error: bool = False,
    stays_open: bool = False,
    parent_id: str = "",
) -> Block:
    """A tool result made of the blocks that were read from its content."""
    texts = [part.text for part in parts if part.kind is Kind.TEXT]
    attachments: tuple[Block, ...] = ()
    tools: tuple[str, ...] = ()
    if len(texts) < len(parts):
        attachments = tuple(part for part in parts if part.kind is not Kind.TEXT)
        tools = tuple(tool for part in attachments for tool in part.loads)
    return Block(
        Kind.TOOL_RESULT,
        path,
        "\n".join(texts),
        call_id=call_id,
        name=name,
        is_error=is_error,
        attachments=attachments,
        loads=tools,
        stays_open=stays_open,
        parent_id=parent_id,
    )
