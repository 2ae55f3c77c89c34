"""What a child's conversation holds, in our own terms, and what the entries of one turn add up to."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from .commits import split_reply
from .events import Outcome
from .usage import Tally


class Call(NamedTuple):
    tool: str
    input: dict[str, Any]


class Delivered(NamedTuple):
    """An accepted message, or with no `id`, a note of the worker's or of an extension's."""

    id: str | None
    text: str


class Typed(NamedTuple):
    """What a person wrote in the pane."""

    text: str


class Reply(NamedTuple):
    """What came of one model request. `text` is all that it says, and `answer` that without its commentary.

    It ends `midway` if it calls tools or was aborted, and `paused` if the provider says that more is to come.
    """

    text: str
    end: Literal["final", "paused", "cut", "midway", "error"]
    calls: Sequence[Call] = ()
    error: str | None = None
    usage: Tally | None = None
    answer: str | None = None
    id: str = ""


class Dropped(NamedTuple):
    """A reply was taken out of the conversation, to be asked for again."""

    id: str


class Result(NamedTuple):
    tool: str
    text: str
    failed: bool
    images: int = 0
    """A checksum of them."""


class Spent(NamedTuple):
    """Something other than a reply used the model: a compaction, or a tool."""

    usage: Tally


Entry = Delivered | Typed | Reply | Dropped | Result | Spent

_PAUSES_ALLOWED = 3
_ANSWER = "Your reply had no text. Give your final answer now, complete in itself."
_GO_ON = "Go on with the task. When it is done, give your final answer."


def is_progress(entry: Entry) -> bool:
    """A tool that worked, or an answer. A call alone is none, since it may be what kills Pi."""
    if isinstance(entry, Reply):
        return entry.end == "final" and bool(_answer_of(entry).strip())
    return isinstance(entry, Result) and not entry.failed


class Reading(NamedTuple):
    """What the entries of a turn add up to. `outcome` is None where the conversation stops midway."""

    replies: Sequence[str] = ()
    partial: str = ""
    outcome: Outcome | None = None
    error: str | None = None
    answered: bool = False
    """Only this closes a turn in recovery. A dying Pi writes `aborted` too, and might have retried what it dropped."""
    reminder: str | None = None
    """What to tell a model that has stopped without an answer."""
    idle_notes: int = 0
    """How many notes it has been given since it last made progress."""
    was_refused: bool = False
    """Its `error` is that of a request."""
    in_call: bool = False
    """A tool call has no result."""
    commit_messages: Sequence[str] = ()

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self.replies, self.partial]))

    def text_after(self, rejected: int) -> str:
        """The text without the first replies, which were rejected. The last of those stays until another comes."""
        return self._replace(replies=self.replies[rejected:] or self.replies[-1:]).text

    def with_messages_apart(self) -> "Reading":
        """For a child in a worktree, which ends its answer with a commit message."""
        parts = [split_reply(reply) for reply in self.replies]
        messages = [message for _, message in parts if message]
        return self._replace(replies=[reply for reply, _ in parts], commit_messages=messages)


def read_turn(entries: Iterable[Entry]) -> Reading:
    reader = _Reader()
    for entry in entries:
        reader.add(entry)
    return reader.reading()


class _Reader:
    def __init__(self) -> None:
        self._answers: list[Reply] = []
        self._narration = ""
        self._last: Reply | None = None
        """The last reply, unless something has come after it for the model to answer."""
        self._dropped: Reply | None = None
        self._silences = self._pauses = self._idle_notes = self._calls = 0

    def add(self, entry: Entry) -> None:
        if is_progress(entry):
            self._idle_notes = 0
        match entry:
            case Reply():
                self._add_reply(entry)
            case Dropped() if self._last and self._last.id == entry.id and self._answers[-1:] == [self._last]:
                self._dropped = self._answers.pop()
            case Delivered(id=None):
                self._last, self._idle_notes = None, self._idle_notes + 1
            case Delivered() | Typed():
                self._last, self._silences, self._pauses, self._idle_notes = None, 0, 0, 0
            case Result():
                self._last, self._calls = None, self._calls - 1

    def _add_reply(self, reply: Reply) -> None:
        last, is_silent = self._last, not _answer_of(reply).strip()
        if reply.end == "final" and is_silent and last and self._answers[-1:] == [last]:
            return  # An extension had it go on after its answer, and it had nothing to add.
        self._last, self._calls = reply, len(reply.calls)
        if reply.end == "cut" or (reply.end == "final" and not is_silent):
            self._answers.append(reply)
            self._narration, self._silences, self._pauses = "", 0, 0
        elif reply.end != "error":
            self._narration = reply.text if reply.text.strip() else self._narration
            self._silences += reply.end == "final"
            self._pauses = 0 if reply.calls else self._pauses + (reply.end == "paused")

    def reading(self) -> Reading:
        last, cut_off = self._last, "the reply was cut off at the model's output limit"
        reading = Reading([*map(_answer_of, self._answers)], self._narration, idle_notes=self._idle_notes)
        if not last or last.end == "midway":
            return reading._replace(in_call=self._calls > 0)
        if last.end == "error":
            error = last.error or "the model request failed"
            partial = last.text or reading.partial
            return reading._replace(partial=partial, outcome="error", error=error, was_refused=True)
        if last is self._dropped and last.end == "final":
            return reading._replace(outcome="error", error="an extension dropped the model's answer")
        if last is self._dropped:
            return reading._replace(partial=last.text, outcome="truncated", error=cut_off)
        if last.end == "paused" and self._pauses < _PAUSES_ALLOWED:
            return reading._replace(reminder=_GO_ON)
        if last.end == "paused":
            error = f"the model stopped {self._pauses} times in a row with neither an answer nor a tool call"
            return reading._replace(outcome="error", error=error)
        if self._silences == 1:
            return reading._replace(reminder=_ANSWER)
        if self._silences:
            return reading._replace(outcome="error", error="the model gave no answer, though it was asked for one")
        if any(each.end == "cut" for each in self._answers):
            return reading._replace(outcome="truncated", error=cut_off, answered=True)
        return reading._replace(outcome="completed", answered=True)


def _answer_of(reply: Reply) -> str:
    return reply.text if reply.answer is None else reply.answer
