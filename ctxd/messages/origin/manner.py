"""Whether a text reads as a person's or as a program's. These are the last signs to be weighed."""

import re
from collections.abc import Iterator

# People's messages are seldom longer without a paste in them.
SHORT = 2000

_WORD = re.compile(r"[(\"'“¿¡]?[^\W\d_]+(?:['’-][^\W\d_]+)*[)\"'”]?[.,;:!?…]*")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_ADDRESSING = re.compile(
    r"(?i)\b(?:please|pls|don['’]?t|do not|stop|wait|hold on|instead|actually|never|always|thanks"
    r"|let['’]?s|make sure|(?:can|could|would) you|(?-i:I)|we|my)\b(?![./_-]\w)"
    r"|^(?:no|use|also|keep|leave|skip|only)\b(?! (?:such|\w+ found|match|result|output|file))"
    r"|[?？]\Z|请|不要|ください"
)
_LABEL = re.compile(
    r"<[A-Za-z][\w-]{0,40}(?=[ >])|\[[A-Za-z_]{2,30}|\{\s*\"\w{1,30}\"|```\w{0,20}"
    r"|[-=#*>$]{1,8} \w{2,20}"
    r"|[^\W\d][^\n:]{1,80}:(?!\S)"
)
_NAMES_OUTPUT = re.compile(
    r"(?i)result|output|observ|std(?:out|err)|exit|return|respon|tool|command|execut"
)
_VARYING = re.compile(r"\d+|`[^`]*`|'[^']*'|\"[^\"]*\"|\S*[/_]\S*")


def is_prose(text: str) -> bool:
    if len(text) > SHORT or text.count("\n") > 3 + len(text) // 80:
        return False
    pieces = text.split()
    words = sum(bool(_WORD.fullmatch(piece)) for piece in pieces)
    return words >= 0.6 * len(pieces) or len(_UNSPACED.findall(text)) > len(text) / 3


def addresses_someone(text: str) -> bool:
    """Whether it opens or ends as a request, as a message with a paste in it does."""
    return any(_ADDRESSING.search(line) for line in _prose_ends(text))


def has_prose_end(text: str) -> bool:
    return any(len(line.split()) > 1 or not line.isascii() for line in _prose_ends(text))


def _prose_ends(text: str) -> Iterator[str]:
    return filter(is_prose, (text[:SHORT].partition("\n")[0], text[-SHORT:].rpartition("\n")[2]))


def label_of(text: str) -> str:
    """The tag, bracket or caption with which a text opens, without what varies in it."""
    label = _LABEL.match(text)
    if not label:
        return ""
    return _VARYING.sub("", label[0]) if label[0].endswith(":") else label[0]


def names_output(text: str) -> bool:
    """Whether the text opens with a label that calls it a tool's output."""
    return bool(
        label_of(text) and _NAMES_OUTPUT.search(text[:100].partition("\n")[0].split(":")[0])
    )
