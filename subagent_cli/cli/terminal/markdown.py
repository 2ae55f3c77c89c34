"""Markdown for a terminal. A text of which that would lose a letter or a digit is shown as it was written."""

import re
from collections import Counter
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from ...core.display import shown
from .rows import CONSOLE, chopped, show

_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["reference", "image", "entity", "escape", "lheading"])
_PARSER.validateLink = lambda url: bool(re.match(r"https?:|.*[/.]", url))  # type: ignore[method-assign]
_LONGEST = 200_000
"""Characters. A longer text would take seconds, and is shown as it is."""


class _Heading(markdown.TextElement):
    style_name = "bold magenta"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_light", word_wrap=True, padding=(0, 0, 0, 2))


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = tokens


def rows(text: str, width: int) -> list[Text]:
    text = shown(text)
    tokens = _PARSER.parse(text) if len(text) <= _LONGEST else []
    for token in tokens:
        _keep_literal(token.children or [])
    drawn = []
    for segments in CONSOLE.render_lines(_Markdown(tokens), CONSOLE.options.update(width=width), pad=False):
        drawn.append(Text.assemble(*((segment.text, segment.style or "") for segment in segments)))
        drawn[-1].rstrip()
    languages = "".join(token.info.partition(" ")[0] for token in tokens if token.type == "fence")
    if not drawn or _letters(text) - _letters(languages + "".join(row.plain for row in drawn)):
        return [Text(row) for line in text.split("\n") for row in chopped(line.expandtabs(4), width)]
    return drawn if drawn[0].plain else drawn[1:]


def print_markdown(text: str) -> None:
    show(rows(text, CONSOLE.width))


def _letters(text: str) -> Counter[str]:
    """The letters and digits, and `+`, which a list would turn into the same bullet as `-`."""
    return Counter(re.sub(r"[^\w+]|_", "", text))


def _keep_literal(inline: list[Token]) -> None:
    """A model means its line breaks, and the marks in `__init__.py`, `src/**/*.py` and `w*h*2`."""
    openers = []
    for index, token in enumerate(inline):
        if token.type == "softbreak":
            token.type = "hardbreak"
        elif token.tag in ("em", "strong") and token.nesting == 1:
            openers.append(index)
        elif token.tag in ("em", "strong"):
            start = openers.pop()
            before = "".join(each.content[-1:] for each in inline[max(0, start - 1) : start])
            after = "".join(each.content[:1] for each in inline[index + 1 : index + 2])
            if "_" in token.markup or re.search(r"[A-Za-z0-9/]", before + after):
                for mark in (inline[start], token):
                    mark.type, mark.content = "text", mark.markup
