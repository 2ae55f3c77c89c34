"""The journal and the conversation each show what the other has lost."""

from collections import Counter
from collections.abc import Sequence

from . import entries
from . import events as ev
from .entries import Entry
from .state import State


def lost_from_conversation(conversation: Sequence[tuple[int, Entry]], journal: Sequence[ev.Event]) -> str | None:
    ids = {entry.id for _, entry in conversation if isinstance(entry, entries.Delivered)}
    held, recorded = Counter(type(entry) for _, entry in conversation), Counter(map(type, journal))
    untaken = sum(isinstance(event, ev.Taken) and event.id not in ids for event in journal)
    counts = {
        "its messages": untaken + max(0, recorded[ev.Typed] - held[entries.Typed]),
        "the model's replies": recorded[ev.Replied] - held[entries.Reply],
    }
    return " and ".join(f"{count} of {what}" for what, count in counts.items() if count > 0) or None


def lost_from_journal(
    conversation: Sequence[tuple[int, Entry]], journal: Sequence[ev.Event], state: State
) -> str | None:
    """A message is accepted before it is delivered, unless a person typed it. Once passed, it no longer waits."""
    accepted = {event.id for event in journal if isinstance(event, ev.Accepted)}
    waiting = {message.id for message in state.pending}
    for line, entry in conversation:
        if isinstance(entry, entries.Delivered) and entry.id:
            if entry.id not in accepted and not entry.id.startswith(ev.TYPED):
                return "messages that the child was given"
            if entry.id in waiting and line <= state.line:
                return "the record that a message was delivered"
    return None
