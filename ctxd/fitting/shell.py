"""Splits a shell command into its simple commands, as far as can be told without running it."""

import re

from msgspec import Struct

_LONGEST = 20_000
_HEREDOC = re.compile(r"<<(?<!<<<)-? ?(['\"]?)(\w++)\1([^\n]*+)\n")
_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+"|\\."""
_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*+)|(?P<redirect>[\d&]?>>?[&|]?|<<<|<<|<)|(?P<separator>&&|\|\||[;|&\n()])"
    rf"""|(?P<word>(?:{_QUOTED}|\$\([^()]*+\)|[^\s'"\\;|&<>()])++)""",
    re.DOTALL,
)
_QUOTING = re.compile(_QUOTED, re.DOTALL)


class Simple(Struct):
    """One program with its arguments, unquoted."""

    words: list[str] = []
    # Each operator, such as ">>", with its target.
    redirects: list[tuple[str, str]] = []


def pipelines(command: str) -> list[list[Simple]]:
    found = [[Simple()]]
    operator = ""
    for token in _TOKEN.finditer(_without_heredocs(command).replace("\\\n", " ")):
        current = found[-1][-1]
        if token.lastgroup == "redirect":
            operator = token[0]
        elif token[0] == "|":
            found[-1].append(Simple())
        elif token.lastgroup == "separator":
            found.append([Simple()])
        elif token.lastgroup == "word":
            word = _QUOTING.sub(_unquoted, token[0])
            if operator:
                current.redirects.append((operator, word))
            else:
                current.words.append(word)
            operator = ""
    return [each for each in found if each[0].words or each[0].redirects]


def _unquoted(part: re.Match[str]) -> str:
    return part[0][1:-1] or part[0].strip("\\'\"")


def _without_heredocs(command: str) -> str:
    pieces, at, length = [], 0, 0
    while length < _LONGEST and (start := _HEREDOC.search(command, at, at + _LONGEST)):
        pieces.append(f"{command[at : start.start()]}<< {start[2]}{start[3]}\n")
        length += len(pieces[-1])
        end = re.compile(rf"^\t*{start[2]}\r?$", re.MULTILINE).search(command, start.end())
        at = end.end() if end else len(command)
    return "".join(pieces) + command[at : at + _LONGEST]
