"""The stored form of typed protobuf messages.

It has Anthropic's blocks, and rules that suit whichever provider the host converts it for.
"""

from msgspec.structs import replace

from ctxd.messages.dialects.anthropic import Anthropic
from ctxd.messages.dialects.parts import Marker, field, read_role
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

_ROLES = {role.value: role for role in Role}


class Typed(Anthropic):
    name = "typed"
    is_typed = True
    content_may_be_text = False
    results_share_entry = False
    waits_for_own_calls = False

    def read(self, entry: Json) -> Message:
        return Message(read_role(entry, _ROLES), self._content(entry, ()))

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        (result,) = super().result_entry(caller, call, text)["content"]
        return {"role": "tool", "content": [result | {"name": call.name}]}

    def replace_part(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.OPAQUE and not block.media:
            # Only the host knows how its bytes relate to the text, so the block becomes text.
            block = replace(block, kind=Kind.IMAGE)
        super().replace_part(entry, block, text)

    def with_marker(self, part: Json, marker: Marker) -> list[Json]:
        return [part | {marker.key: {"ttl": marker.ttl}}]

    def disown(self, entry: Json) -> None:
        for part in self.parts(entry):
            part.pop("signature", None)

    def _block(self, part: Json, path: JsonPath) -> Block:
        if part.get("type") != "opaque":
            return super()._block(part, path)
        media_type, data = field(part, "media_type", str), field(part, "data", str)
        media = Media(media_type, data) if media_type else None
        loads = tuple(field(part, "loads", list))
        return Block(Kind.OPAQUE, path, field(part, "text", str), media=media, loads=loads)
