"""Putting a child's or a user's text into Markdown, so that it can add no link, image, row or heading."""

import re

from ..core.calls import printable

_WORD = re.compile(r"(?<!\S)[(\"']*`[^`]+`[^\s`]*|\S+")
_PLAIN = re.compile(r"(?!www\.)[^\W_]([^\W_]|[.,;:?!%'’\"()/=+-])*|[(\"'][^\W_]([^\W_]|[.,;:?!%'’\"()-])*|[—–-]")
_IN_CODE = re.compile(r"[(\"']*`[^`]+`[.,;:?!)\"']*")


def code(text: str, *, in_table: bool = True) -> str:
    """Nothing in a code span is a link or an image. Renderers disagree on an escaped bar, so there is none."""
    text = printable(text).replace("|", "¦" if in_table else "|").strip()
    if "`" in text:
        return f"{_fence(text, 1)} {text} {_fence(text, 1)}"
    return f"`{text}`" if text else "-"


def block(lines: list[str]) -> str:
    """Indented, no line of it can look like one of ours even as plain text."""
    text = "\n".join(f"  {printable(line.expandtabs(4))}" for line in lines)
    return f"  {_fence(text, 3)}text\n{text}\n  {_fence(text, 3)}"


def prose(text: str) -> str:
    """One line, for after words of ours. Plain words stay plain, and any other becomes code."""

    def inert(word: str) -> str:
        if _IN_CODE.fullmatch(word) or (_PLAIN.fullmatch(word) and "//" not in word and "www." not in word):
            return word
        bare = word.rstrip(".,;:") or word
        return code(bare, in_table=False) + word[len(bare) :]

    return " ".join(map(inert, _WORD.findall(printable(text))))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
