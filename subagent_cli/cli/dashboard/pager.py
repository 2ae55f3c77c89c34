"""Scrolling through blocks of rows.

Textual's scrolling widgets need the height of all their content. This draws only the blocks in view, so that a long
conversation or diff opens at once.
"""

from collections.abc import Callable
from functools import lru_cache

from rich.text import Text

Block = Callable[[int], list[Text]]
"""Its rows at a width."""
_Place = tuple[int, int]
"""A block, and a row of it."""


def remembered(block: Block) -> Block:
    return lru_cache(1)(block)


def distance(key: str, page: int) -> int | None:
    """How far a key moves, if it does."""
    half, all_the_way = max(1, page // 2), 1 << 60
    for keys, rows in (
        (("up", "k"), -1),
        (("down", "j"), 1),
        (("pageup", "ctrl+b"), -page),
        (("pagedown", "space", "ctrl+f"), page),
        (("ctrl+u",), -half),
        (("ctrl+d",), half),
        (("home", "g"), -all_the_way),
        (("end", "G"), all_the_way),
    ):
        if key in keys:
            return rows
    return None


class Pager:
    """A pager that `follows` stays at the end as blocks are added, unless it has been scrolled back."""

    def __init__(self, blocks: list[Block], *, follows: bool = False) -> None:
        self.blocks, self._follows = blocks, follows
        self._top: _Place | None = None if follows else (0, 0)
        self.has_more = False
        """Whether there were rows below those last drawn."""
        self.was_end_drawn = False
        self._width, self._height = 80, 1

    def rows(self, width: int, height: int) -> list[Text]:
        self._width, self._height = width, height
        index, first = top = self._first_shown()
        self.has_more = top < self._last_top()
        self.was_end_drawn |= height > 0 and not self.has_more
        rows: list[Text] = []
        while len(rows) < height and index < len(self.blocks):
            rows += self.blocks[index](width)[first : first + height - len(rows)]
            index, first = index + 1, 0
        return rows

    def press(self, key: str) -> None:
        if rows := distance(key, max(1, self._height - 1)):
            self.scroll(rows)

    def scroll(self, rows: int) -> None:
        if abs(rows) > self._height + 10:
            top = self._moved((0, 0), 0) if rows < 0 else self._last_top()
        else:
            top = min(self._moved(self._first_shown(), rows), self._last_top())
        self._top = None if self._follows and top == self._last_top() else top

    def _first_shown(self) -> _Place:
        return self._last_top() if self._top is None else min(self._top, self._last_top())

    def _last_top(self) -> _Place:
        return self._moved((len(self.blocks), 0), -self._height)

    def _moved(self, place: _Place, rows: int) -> _Place:
        index, row = place[0], place[1] + rows
        while row < 0 and index > 0:
            index -= 1
            row += len(self.blocks[index](self._width))
        row = max(0, row)
        while index < len(self.blocks) and row >= (length := len(self.blocks[index](self._width))):
            index, row = index + 1, row - length
        return index, row
