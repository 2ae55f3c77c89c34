"""Markdown, drawn so that none of its text is lost. Rich alone drops `Vec<T>`, and cuts a table's long words."""

from collections.abc import Iterator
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
_PARSER.disable(["reference", "image", "entity", "lheading"])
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
    if not tokens or _would_lose(text, tokens, width):
        return [Text(row) for line in text.split("\n") for row in chopped(line.expandtabs(4), width)]
    for token in _inline(tokens):
        if token.type == "softbreak":  # A model means its line breaks.
            token.type = "hardbreak"
        elif token.markup in ("_", "__") and token.nesting:  # As in `__init__.py`.
            token.type, token.content = "text", token.markup
    drawn = []
    for segments in CONSOLE.render_lines(_Markdown(tokens), CONSOLE.options.update(width=width), pad=False):
        drawn.append(Text.assemble(*((segment.text, segment.style or "") for segment in segments)))
        drawn[-1].rstrip()
    return drawn[not drawn[0].plain :] if drawn else []


def print_markdown(text: str) -> None:
    show(rows(text, CONSOLE.width))


def _inline(tokens: list[Token]) -> Iterator[Token]:
    return (child for token in tokens for child in token.children or ())


def _would_lose(text: str, tokens: list[Token], width: int) -> bool:
    """The parser drops what is nested too deeply and a row's extra cells; Rich drops what finds no room."""
    lines, columns = text.split("\n"), 0
    for token in tokens:
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        cells = 0
        if token.type == "tr_open" and token.map and columns:
            cells = lines[token.map[0]].replace("\\|", "").strip("> ").strip("|").count("|") + 1
        if token.level >= min(18, width // 5) or cells > columns or columns * 5 > width:
            return True
    return False
