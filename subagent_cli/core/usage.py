"""What model requests have used."""

from typing import NamedTuple


class Tally(NamedTuple):
    """Tokens by kind, and their cost. Users get it as a dataclass, whose import would cost each worker a MiB."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0

    @property
    def total_tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def plus(self, other: "Tally", times: int = 1) -> "Tally":
        return Tally._make(round(mine + times * theirs, 10) for mine, theirs in zip(self, other, strict=True))
