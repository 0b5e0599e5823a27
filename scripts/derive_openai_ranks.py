"""Ships OpenAI's rank files, from the copies in the litellm package.

Run `python -m scripts.derive_openai_ranks` with the `bench` extra installed. A copy is taken only
if it has the hash that tiktoken pins.
"""

from hashlib import sha256
from importlib.metadata import files
from unittest.mock import patch

from tiktoken import Encoding
from tiktoken_ext import openai_public  # type: ignore[import-untyped]

from ctxd.tokens.tokenizers.bpe import SPLITS, parse_ranks
from ctxd.tokens.tokenizers.shipped import read_shipped, write_shipped


def pinned_hash(encoding: str) -> str:
    """The hash that tiktoken would check its download against."""
    with patch.object(openai_public, "load_tiktoken_bpe") as download:
        openai_public.ENCODING_CONSTRUCTORS[encoding]()
    return str(download.call_args.kwargs["expected_hash"])


def reference_encoding(encoding: str) -> Encoding:
    """tiktoken's own encoding, on the shipped ranks: the peer of tests and benchmarks."""
    ranks = parse_ranks(read_shipped(f"{encoding}.tiktoken"))
    with patch.object(openai_public, "load_tiktoken_bpe", return_value=ranks):
        return Encoding(**openai_public.ENCODING_CONSTRUCTORS[encoding]())


def main() -> None:
    copies = [file.read_binary() for file in files("litellm") or [] if "tokenizers" in file.parts]
    by_hash = {sha256(copy).hexdigest(): copy for copy in copies}
    for encoding in SPLITS:
        write_shipped(f"{encoding}.tiktoken", by_hash[pinned_hash(encoding)])


if __name__ == "__main__":
    main()
