"""Records ctok's counts of texts that exercise each rule, for the tests to compare with.

ctok needs Python 3.12: run `python3.12 scripts/record_claude_oracle.py`.
"""

import json
import random
from pathlib import Path

from ctok import token_count

FIXTURE = Path(__file__).parents[1] / "tests" / "data" / "claude_oracle.jsonl"
VERSIONS = ("3.0", "4.7", "4.8")

WRITTEN = [
    "The harbour master's log isn't kept in UTC, so we've shifted EVERY entry by 0930 minutes.",
    'def fit(self, n=12345):\n    if n >= 10 and self.is_HTTPServer:\n\t\treturn {"a": [1, 2]}\n',
    "港口的日志没有按时区保存，所以我们把每一条都改了（共 42 条）。",
    "항구의 기록은 시간대 없이 저장되었습니다. 港の記録はタイムゾーンなしで保存された。",
    "Журнал ПОРТА вёлся без пояса. Το Ημερολόγιο ΛΙΜΕΝΟΣ. İstanbul'da STRAẞE",
    "बंदरगाह का लेखा १२३ दिन पुराना है। سجل الميناء عمره ١٢٣ يومًا، บันทึกทํางาน",
    "x" + " " * 700 + "y" + "\n" * 1500 + "." * 17_000 + " " + "a" * 900 + "=" * 5000,
    *("end" + "\n" * newlines for newlines in (1, 28, 29, 40)),
]
# Shuffled together, these meet at every kind of edge.
PARTS = [
    *("the", "The", "THE", "NASA", "WiFi", "s", "ll", "t", "re", "É", "e\u0301", "ΟΔΟΣ", "İ", "ẞ"),
    *(
        "Ⅷ",
        "ǅ",
        "ϴ",
        "ℳ",
        "\ua7cbx",
        "の",
        "क्",
        "\u0958",
        "\u0e4d\u0e32",
        "\u05b0",
        "\u0ece",
        "\u0cf3",
    ),
    *(
        " ",
        " ",
        " ",
        " ",
        " ",
        " ",
        "  ",
        "\n",
        "\n\n",
        "\t",
        "\r\n",
        "\u3000",
        "\xa0",
        "\0",
        "\x1b",
    ),
    *("'", "'", "'s", "’", "“", '"', ".", ",", "(", "});", "==", "—", "（", "）", "。", "，", "×"),
    *("7", "2024", "²", "½", "१", "١", "１", "文", "한", "😀", "⚖", "\ufe0f", "\u200d", "\u0301"),
    *("\ue000", "\ufdd0", "\ud83d", "\U00031350"),
]


def shuffled(count: int) -> list[str]:
    chance = random.Random(0)
    return ["".join(chance.choices(PARTS, k=chance.randint(1, 24))) for _ in range(count)]


def main() -> None:
    with FIXTURE.open("w") as fixture:
        for text in WRITTEN + shuffled(400):
            counts = {version: token_count(text, version) for version in VERSIONS}
            print(json.dumps({"text": text, "counts": counts}), file=fixture)


if __name__ == "__main__":
    main()
