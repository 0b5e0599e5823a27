"""Quotes passages of the history, each under a title that says who wrote it."""

from collections.abc import Iterable, Iterator

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import Access
from ctxd.fitting.plan import Source
from ctxd.fitting.recalling import Quote
from ctxd.fitting.step_reader import StepReader
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin
from ctxd.messages.quoting import one_line
from ctxd.offload.recall.files import Changes
from ctxd.offload.recall.history_index import Passage

_MOST_OUTPUTS = 8


def passage_quotes(
    reader: StepReader, passages: Iterable[Passage], changes: Changes
) -> Iterator[Quote]:
    """It leaves out the text of files that have changed since, which would mislead."""
    history, outputs = reader.history, 0
    for passage in passages:
        block = history.entries[passage.index].message.blocks[passage.position]
        calls: frozenset[str] = frozenset()
        if not passage.is_speech:
            if block.origin is Origin.INJECTED or (outputs := outputs + 1) > _MOST_OUTPUTS:
                continue
            exchange, step = _exchange_of(reader, passage), history.step_of(passage.index)
            if exchange and any(
                use.access is not Access.READ or changes.since(reader, step, use.path)
                for use in exchange.files
            ):
                continue
            calls = frozenset([exchange.call.block.call_id] if exchange and exchange.call else [])
        yield Quote(
            f"#{passage.index + 1} {author_of(reader, passage)}:",
            block.text[passage.start : passage.stop],
            Source("", passage.index, passage.position, passage.start, passage.stop),
            by_line=not passage.is_speech,
            calls=calls,
        )


def author_of(reader: StepReader, passage: Passage) -> str:
    message = reader.history.entries[passage.index].message
    block = message.blocks[passage.position]
    if passage.is_speech:
        author = f"{message.role} {message.name}"
    elif block.kind is Kind.TOOL_CALL:
        author = f"call of {block.name}"
    elif exchange := _exchange_of(reader, passage):
        about = exchange.read.path if exchange.read else exchange.command
        arguments = exchange.call.block.text if exchange.call else ""
        author = f"output of {exchange.tool} {about or arguments}"
    else:
        author = "note from the host"
    return jsonio.well_formed(one_line(author.replace("`", "'"), 100))


def _exchange_of(reader: StepReader, passage: Passage) -> Exchange | None:
    for exchange in reader.exchanges(reader.history.step_of(passage.index)):
        for place in (exchange.call, exchange.output):
            if place and (place.index, place.position) == (passage.index, passage.position):
                return exchange
    return None
