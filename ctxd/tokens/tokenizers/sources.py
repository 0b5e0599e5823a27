"""Tokenizers that the user supplies: a Hugging Face `tokenizer.json`, or a tiktoken rank file."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from threading import Condition
from types import ModuleType

from cachetools import LRUCache, cached

from ctxd.errors import FailedPrecondition, InvalidArgument, NotFound, Unavailable
from ctxd.locked_files import check_not_locked
from ctxd.messages.jsonio import well_formed
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers import bpe
from ctxd.tokens.tokenizers.base import Tokenizer
from ctxd.tokens.tokenizers.slicing import count_in_parallel

_HUB = "hf:"
_FILE_NAME = "tokenizer.json"
_MAX_FILE_BYTES = 128 << 20
# A rank file does not say how text is split before merging. Vocabularies of o200k's size, such as
# Llama 4's, split as it does, and smaller ones, such as Llama 3's, as cl100k does.
_LARGE_VOCABULARY = 190_000
# Some tokenizers add a space to each text they are given, so only huge texts are sliced.
_LONGEST_WHOLE_TEXT = 1 << 20


class HuggingFaceTokenizer(Tokenizer):
    def __init__(self, name: str, definition: bytes) -> None:
        super().__init__(name, Accuracy.EXACT)
        library = _optional("tokenizers")
        self._tokenizer = library.Tokenizer.from_buffer(definition)
        # The file may ask for a fixed length, which would be every count.
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True

    def _count_unseen(self, texts: list[str]) -> list[int]:
        return count_in_parallel(texts, _cut_if_huge, self._count_slice)

    def _count_slice(self, text: str) -> int:
        # Unlike `encode`, the batch call releases the GIL.
        [tokens] = self._tokenizer.encode_batch_fast([well_formed(text)], add_special_tokens=False)
        return len(tokens)


def _cut_if_huge(text: str) -> Iterator[str]:
    return bpe.cut_between_pieces(text) if len(text) > _LONGEST_WHOLE_TEXT else iter([text])


def load_source(source: str) -> Tokenizer:
    """`hf:ORG/NAME`, a file, or a folder with a tokenizer.json. A changed file is read again."""
    path = _download(source.removeprefix(_HUB)) if source.startswith(_HUB) else Path(source)
    try:
        path = path.expanduser()
        if path.is_dir():
            path /= _FILE_NAME
        if not path.is_file():
            raise NotFound(
                "TOKENIZER_NOT_FOUND",
                f"The tokenizer {source!r} is not built in, and there is no file {path}. Give a "
                "built-in name such as o200k_base, the path of a tokenizer.json or of a tiktoken "
                "rank file, or hf:ORG/NAME.",
            )
        check_not_locked(status := path.stat())
        return _read(source, path, status.st_size, status.st_mtime_ns)
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidArgument(
            "BAD_TOKENIZER",
            f"Cannot use {path} as a tokenizer: {error}. "
            "Give a readable Hugging Face tokenizer.json or tiktoken rank file.",
        ) from None


@cached(LRUCache(4), condition=Condition())
def _read(name: str, path: Path, size: int, _modified: int) -> Tokenizer:
    if size > _MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
    content = path.read_bytes().removeprefix(BOM_UTF8).lstrip()
    if content.startswith(b"{"):
        return HuggingFaceTokenizer(name, content)
    try:
        ranks = bpe.parse_ranks(content)
    except ValueError:
        raise ValueError("it is neither JSON nor lines of a base64 token and a rank") from None
    # tiktoken panics on each of these.
    if any(bytes([byte]) not in ranks for byte in range(256)):
        raise ValueError("it does not rank all 256 single bytes")
    numbers = set(ranks.values())
    if len(numbers) < len(ranks) or min(numbers) < 0 or max(numbers) >= 2**31:
        raise ValueError("its ranks repeat or are out of range")
    split = bpe.SPLITS["o200k_base" if len(ranks) > _LARGE_VOCABULARY else "cl100k_base"]
    encoder = bpe.encoder(ranks, split)
    return bpe.BytePairTokenizer(name, Accuracy.MODELLED, lambda: encoder)


@cached(LRUCache(64), condition=Condition())
def _download(repository: str) -> Path:
    hub, errors = _optional("huggingface_hub"), _optional("huggingface_hub.errors")
    try:
        return Path(hub.hf_hub_download(repository, _FILE_NAME))
    except (
        errors.HFValidationError,
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
    ):
        raise NotFound(
            "TOKENIZER_NOT_FOUND",
            f"Hugging Face has no {_FILE_NAME} in {repository!r} that you may read. "
            "Check the name (hf:ORG/NAME), and set HF_TOKEN if the model is gated.",
        ) from None
    # The hub's client lets the errors of its HTTP library through.
    except Exception as error:
        raise Unavailable(
            "TOKENIZER_UNAVAILABLE",
            f"Cannot download {repository!r} from Hugging Face ({type(error).__name__}). "
            f"Check the network and the name, or give the path of its {_FILE_NAME}.",
        ) from None


def _optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise FailedPrecondition(
            "EXTRA_MISSING",
            "Hugging Face tokenizers need ctxd's `huggingface` extra. Install ctxd again with it.",
        ) from None
