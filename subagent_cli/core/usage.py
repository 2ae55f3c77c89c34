"""What model requests have used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """Tokens by kind, and their cost in US dollars as Pi reports it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0

    @property
    def total_tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            round(self.cost + other.cost, 10),
        )
