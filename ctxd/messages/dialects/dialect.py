"""All that differs between request formats. A new one is a subclass and a line in the registry."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from ctxd.messages.dialects.parts import (
    ANNOTATION,
    BREAKPOINT,
    CACHE_MARKERS,
    PARAGRAPH,
    Marker,
    cache_markers,
    field,
    locate,
    objects,
    overwrite,
    peek,
    read_tool,
)
from ctxd.messages.frame import Frame, Held, Settings
from ctxd.messages.jsonio import loads
from ctxd.messages.model import Block, Entry, Json, Kind, Message, Role


class Dialect(ABC):
    name: ClassVar[str]
    history_key: ClassVar[str]
    # Fields that may hold the whole request, as in a call to count its tokens.
    wrapper_keys: ClassVar[tuple[str, ...]] = ()
    content_key: ClassVar[str] = "content"
    # Whether content may be a string, which hosts respell as a list in order to mark it.
    content_may_be_text: ClassVar[bool] = True
    # The keys under which an entry or a part holds further parts.
    part_keys: ClassVar[tuple[str, ...]] = ("content",)
    system_keys: ClassVar[tuple[str, ...]] = ()
    tool_keys: ClassVar[tuple[str, ...]] = ("tools", "functions")
    # Fields that name history which the provider holds.
    held_history_keys: ClassVar[tuple[str, ...]] = ()
    # A pattern without groups that only this dialect's entries match, after a key's first quote.
    entry_sign: ClassVar[bytes] = b""
    # Bytes that every cache marker contains.
    marker_sign: ClassVar[bytes] = b"cache_"
    # The paths of the tools and of the system prompt, if those can hold cache markers.
    marked_fields: ClassVar[tuple[tuple[str, ...], ...]] = ()

    # All calls of a step go in one message.
    calls_share_entry: ClassVar[bool] = False
    # All results of a step go in one user message.
    results_share_entry: ClassVar[bool] = False
    # Results come before anything else in their message.
    results_lead: ClassVar[bool] = False
    # The history opens with the user, and no message is empty.
    strict_turns: ClassVar[bool] = False
    refuses_blank_text: ClassVar[bool] = False
    unique_call_ids: ClassVar[bool] = False
    call_id_pattern: ClassVar[re.Pattern[str] | None] = None
    # Each call and each piece of reasoning is an entry of its own.
    itemised: ClassVar[bool] = False
    # The history holds protobuf messages, which the host converts before a provider sees them.
    is_typed: ClassVar[bool] = False
    # No text may be added while one of the provider's own calls is running.
    waits_for_own_calls: ClassVar[bool] = False
    # OpenAI has published what a message in this dialect costs.
    framing_is_documented: ClassVar[bool] = False
    # The entry that loads a deferred tool holds its definition, and not only its name.
    loads_hold_definitions: ClassVar[bool] = False

    # Recognition, from a body's unparsed fields. It decides between dialects with one history key.

    def owns_frame(self, fields: Mapping[str, bytes], opening: bytes) -> bool:
        """Whether the frame shows this dialect. `opening` is the start of the history."""
        return False

    def is_usual_for(self, model: bytes, history: Sequence[bytes]) -> bool:
        """Whether to assume this dialect where nothing in the body shows one."""
        return True

    # The frame

    def read_frame(self, fields: Json, leading: tuple[Entry, ...]) -> Frame:
        flat = self.flattened(fields)
        system = (*self.system_prompts(flat), *(entry.message for entry in leading))
        tools, settings = tuple(map(read_tool, self.tool_definitions(flat))), self.settings(flat)
        model, continues = self.model(flat), self.continues(flat)
        return Frame(self, fields, model, system, tools, settings, leading, continues)

    def flattened(self, fields: Json) -> Json:
        """The fields, with those that a wrapper holds at the top. It shares their values."""
        return fields

    def model(self, fields: Json) -> str:
        return field(fields, "model", str)

    def system_prompts(self, fields: Json) -> Iterator[Message]:
        for key in self.system_keys:
            value = fields.get(key)
            if isinstance(value, str) and value:
                yield Message(Role.SYSTEM, (Block(Kind.TEXT, (key,), value),))
            elif value:
                yield Message(Role.SYSTEM, self.read(self.system_entry(fields, key)).blocks)

    def system_entry(self, fields: Json, key: str) -> Json:
        """A system prompt that is no string, as an entry that shares its parts."""
        return {"role": "user", self.content_key: objects(fields, key)}

    def tool_definitions(self, fields: Json) -> list[Json]:
        lone = fields.get("tools")
        return [lone] if isinstance(lone, dict) else objects(fields, "tools")

    @abstractmethod
    def settings(self, fields: Json) -> Settings: ...

    def continues(self, fields: Json) -> bool:
        return any(map(fields.get, self.held_history_keys))

    def held(self, fields: Json) -> Held | None:
        """None also where the provider holds a fixed opening, and the request has all after it."""
        return None

    def may_hold(self, fields: Json) -> bool:
        """Whether the provider keeps this request and its reply, for a later one to go on from."""
        return False

    def unseen_reply(self, id: str, tokens: int) -> Json:
        """What stands in a stored history for a reply that only the provider has."""
        return {"type": "item_reference", "id": id, "tokens": tokens}

    def mend_frame(self, fields: Json) -> None:
        """Take out of the system prompt what the provider would refuse."""
        flat = self.flattened(fields)
        for prompt in filter(None, map(flat.get, self.system_keys)):
            self.strip_annotations(
                prompt if isinstance(prompt, dict) else {self.content_key: prompt}
            )

    def missing_fields(self, fields: Json, history: Sequence[bytes]) -> Json:
        """Fields that the request lacks, and without which the provider refuses these entries."""
        return {}

    @abstractmethod
    def offered(self, functions: list[Json]) -> list[Json]:
        """The list of tools for functions that have a name, a description and parameters."""

    # Entries

    def lone_entry(self, history: Any) -> Json | None:
        """The entry that a history stands for if it is no list, where that is allowed."""
        return None

    def text_entry(self, text: str) -> Json | None:
        """The entry that a bare string in the history stands for, where that is allowed."""
        return None

    @abstractmethod
    def read(self, entry: Json) -> Message:
        """Blocks in the entry's order, with no origin yet."""

    @abstractmethod
    def replace(self, entry: Json, block: Block, text: str) -> None:
        """Make the block say `text`. For a call, `text` is its new arguments."""

    @abstractmethod
    def result_entry(self, caller: Json, call: Block, text: str) -> Json | None:
        """An entry that answers `call` with an error, or None if no result of its kind can."""

    @abstractmethod
    def erased(self, entry: Json, message: Message, text: str) -> Json:
        """The entry that takes an erased one's place, and says `text`.

        It is built afresh, since any field may hold the secret. Only what keeps the history valid
        carries over: the role, and the ids and tool names that pair calls with results.
        """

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

    def joined(self, first: Json, second: Json) -> Json:
        """One message that says all of two in the same role."""
        return self.with_parts(first, self.parts(first) + self.parts(second))

    def answer_with(self, entry: Json, result: Block, text: str) -> bool:
        """Add text to the end of a result, and say whether it has a place for that."""
        return False

    def extend_content(self, holder: Json, key: str, text: str) -> None:
        """Add a paragraph, in a way that gives the same text for a string as for a list."""
        content = holder.get(key) or ""
        if isinstance(content, str):
            holder[key] = f"{content}{PARAGRAPH}{text}" if content else text
        elif isinstance(content[-1].get("text"), str):
            content[-1]["text"] += PARAGRAPH + text
        else:
            content.append(self.text_part(text))

    def shown_to_user(self, entry: Json, result: Block, text: str) -> Json:
        """A user message with the text, and the media of a result."""
        media = [locate(entry, each.path) for each in result.attachments if each.media]
        message = self.user_entry(text)
        return self.with_parts(message, self.parts(message) + media) if media else message

    def marked_text(self, text: str, parts: Iterable[Json]) -> str | list[Json]:
        """Content that says `text`, with the last cache marker of the parts that it replaces."""
        return [self.text_part(text) | markers] if (markers := cache_markers(parts)) else text

    def remove(self, entry: Json, blocks: Iterable[Block]) -> None:
        for block in sorted(blocks, key=lambda block: block.path, reverse=True):
            if not block.path:
                entry.clear()
            elif entry:
                del locate(entry, block.path[:-1])[block.path[-1]]

    def skips_to_summary(self, follows_model: bool) -> bool:
        """Whether the provider reads nothing before its own summary of the history."""
        return True

    def needs_output(self, result: Block) -> bool:
        """Whether the provider refuses this result if it is blank."""
        return self.refuses_blank_text and result.is_error

    def has_empty_call_list(self, entry: Entry) -> bool:
        """Whether the entry has one, which `remove` takes out."""
        return False

    def mark(self, entry: Json, marker: Marker, passed: Container[int] = ()) -> bool:
        """Mark the last part that can be, other than those `passed`. False if there is none."""
        parts = self.parts(entry)
        for index in reversed(range(len(parts))):
            if index not in passed and self.takes_marker(parts[index]):
                marked = self.with_marker(parts[index], marker)
                entry[self.content_key] = [*parts[:index], *marked, *parts[index + 1 :]]
                return True
        return False

    def takes_marker(self, part: Json) -> bool:
        return False

    def with_marker(self, part: Json, marker: Marker) -> list[Json]:
        """What takes the place of a part in order to mark it."""
        kind = {"mode": "explicit"} if marker.key == BREAKPOINT else {"type": "ephemeral"}
        return [part | {marker.key: marker.spelled(**kind)}]

    def markers_in(self, entry: Json) -> list[tuple[int, str]]:
        """For each cache marker, in order: how many of the entry's parts it covers, and its ttl."""
        return [(at, peek(holder[key], "ttl", str)) for at, holder, key in self._markers(entry)]

    def unmark(self, entry: Json, count: int) -> None:
        """Remove the first cache markers."""
        for _, holder, key in list(self._markers(entry))[:count]:
            del holder[key]

    def _markers(self, holder: Json) -> Iterator[tuple[int, Json, str]]:
        covered = 0
        for name in self.part_keys:
            for part in peek(holder, name, list):
                covered += 1
                if isinstance(part, dict):
                    yield from ((covered, own, key) for _, own, key in self._markers(part))
        yield from ((max(covered, 1), holder, key) for key in CACHE_MARKERS if holder.get(key))

    def normalise(self, entry: Json) -> None:
        """Spell an entry in one way: hosts turn a string into a list of one part to mark it."""
        if isinstance(entry.get(self.content_key), str):
            entry[self.content_key] = self.parts(entry)

    def strip_cache_markers(self, entry: Json) -> bool:
        """Whether it had any."""
        return self._strip(entry, *CACHE_MARKERS)

    def strip_annotations(self, entry: Json) -> bool:
        """Whether it had any."""
        return self._strip(entry, ANNOTATION)

    def _strip(self, entry: Json, *keys: str) -> bool:
        """Remove keys from the entry and its parts at any depth, but not from arguments."""
        holders = [entry]
        for holder in holders:
            for name in self.part_keys:
                if isinstance(holder.get(name), list):
                    holders += [part for part in holder[name] if isinstance(part, dict)]
        marked = [(holder, key) for holder in holders for key in keys if key in holder]
        for holder, key in marked:
            del holder[key]
        return bool(marked)

    def uncite(self, entry: Json, block: Block) -> None:
        del locate(entry, block.path)["citations"]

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

    def model_entry(self, text: str) -> Json:
        return self.user_entry(text) | {"role": "assistant"}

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
            overwrite(part, self.text_part(text) | cache_markers([part]))
