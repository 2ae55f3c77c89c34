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
        return self._combined(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._combined(other, -1)

    def _combined(self, other: "Usage", sign: int) -> "Usage":
        return Usage(
            self.input + sign * other.input,
            self.output + sign * other.output,
            self.cache_read + sign * other.cache_read,
            self.cache_write + sign * other.cache_write,
            round(self.cost + sign * other.cost, 10),
        )
