"""What a child's conversation holds, in our own terms, and what the entries of one turn add up to."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from .events import Outcome
from .usage import Tally


class Call(NamedTuple):
    tool: str
    input: dict[str, Any]


class Delivered(NamedTuple):
    """An accepted message, or with no `id`, a note of the worker's."""

    id: str | None
    text: str


class Typed(NamedTuple):
    """What a person wrote in the pane."""

    text: str


class Reply(NamedTuple):
    """What came of one model request. It ends `midway` if it calls tools, or was aborted."""

    text: str
    end: Literal["final", "cut", "midway", "error"]
    calls: Sequence[Call] = ()
    error: str | None = None
    usage: Tally | None = None


class Result(NamedTuple):
    tool: str
    text: str
    failed: bool


class Spent(NamedTuple):
    """Something other than a reply used the model: a compaction, or a tool."""

    usage: Tally


Entry = Delivered | Typed | Reply | Result | Spent


def is_progress(entry: Entry) -> bool:
    """A tool that worked, or a final reply. A call alone is none, since it may be what kills Pi."""
    return (isinstance(entry, Result) and not entry.failed) or (isinstance(entry, Reply) and entry.end == "final")


class Reading(NamedTuple):
    """What the entries of a turn add up to. `outcome` is None where the conversation stops midway."""

    replies: Sequence[str] = ()
    partial: str = ""
    outcome: Outcome | None = None
    error: str | None = None

    @property
    def answered(self) -> bool:
        """Only this closes a turn in recovery: a dying Pi writes `aborted` too, and might have retried an error."""
        return self.outcome in ("completed", "truncated")

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self.replies, self.partial]))


def read_turn(entries: Iterable[Entry]) -> Reading:
    replies: list[tuple[str, bool]] = []
    partial, end, error = "", "midway", None
    for entry in entries:
        if isinstance(entry, Reply):
            if end == "cut":
                replies.pop()  # Pi compacted and asked again.
            end, error = entry.end, entry.error
            if end in ("final", "cut"):
                # A model may give its report beside its last tool call, and then have nothing to add.
                replies.append((partial if partial and not entry.text.strip() else entry.text, end == "cut"))
                partial = ""
            else:
                partial = entry.text or partial
        elif not isinstance(entry, Spent):
            end = "midway"
    texts = [text for text, _ in replies]
    if end == "error":
        return Reading(texts, partial, "error", error or "the model request failed")
    if end == "midway":
        return Reading(texts, partial)
    if any(cut for _, cut in replies):
        return Reading(texts, partial, "truncated", "the reply was cut off at the model's output limit")
    return Reading(texts, partial, "completed")
