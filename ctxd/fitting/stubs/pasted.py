"""The text that stands for a user's message that is too large: their words around a preview."""

from ctxd.fitting.pastes import parts_of
from ctxd.fitting.previews import preview
from ctxd.messages.quoting import fenced

# What a user types is seldom longer than this. The rest of a long text counts as pasted.
_TYPED = 4000
_LEAST_PREVIEW = 100


def around_pastes(message: str, pointer: str, characters: int) -> str:
    """The typed parts word for word, and previews of the others in what is left of `characters`."""
    parts = parts_of(message, min(characters, max(_TYPED, characters // 2)))
    pasted = sum(len(part.text) for part in parts if part.pasted)
    room = characters - (len(message) - pasted)
    texts = []
    for part in parts:
        share = room * len(part.text) // max(1, pasted)
        if not part.pasted or len(part.text) <= share + len(pointer):
            texts.append(part.text)
        elif share < _LEAST_PREVIEW:
            texts.append(f"\n{pointer}\n")
        else:
            texts.append(f"\n{pointer}\n{fenced(preview(part.text, share), 'preview')}\n")
    return "".join(texts)
