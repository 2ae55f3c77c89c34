"""What must hold after a round of chaos, judged from what the commands printed, the model heard and Pi wrote.

- Each message whose command succeeded is in the transcript once, or was cancelled by an `abort`. Those of one kind from
  one sender are in order.
- Each printed answer is the model's, is not stale, came with the right exit status, and can still be read.
- The slot limit held at the model, and no transcript had two Pi.
- No run is stuck, and `stop --all` leaves no process, tmux session, socket or key.
"""

import itertools
import uuid
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from support.world import World, until

PARALLEL = 2
SECRET = f"key-{uuid.uuid4()}"  # In no file of any project, this one included.


class Sent(NamedTuple):
    """A message whose command reported success."""

    handle: str
    sender: int
    kind: str
    text: str


class Answer(NamedTuple):
    """A printed turn, with the messages that it must have taken into account."""

    turn: dict[str, Any]
    status: int
    covers: list[str]


@dataclass
class Evidence:
    sent: list[Sent] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)
    prompts: dict[str, list[str]] = field(default_factory=dict)
    """For each final reply of the model's, the prompts that it had seen."""
    aborted: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)
    """What each verb last printed on stderr."""
    violations: list[str] = field(default_factory=list)

    def texts(self, handle: str) -> list[str]:
        return [each.text for each in self.sent if each.handle == handle]


def cancelled(world: World, handle: str) -> set[str]:
    ids = {id for event in world.events(handle, "cancelled") for id in event["ids"]}
    return {event["text"] for event in world.events(handle, "accepted") if event["id"] in ids}


def check_messages(world: World, seen: Evidence, handles: list[str]) -> Iterator[str]:
    yield from (f"{handle} is lost" for handle in {each.handle for each in seen.sent} - set(handles))
    for handle in handles:
        delivered, dropped = world.delivered(handle), cancelled(world, handle)
        if dropped and handle not in seen.aborted:
            yield f"{handle} cancelled {dropped} unasked"
        for text in {*seen.texts(handle), *delivered}:
            if (count := delivered.count(text)) != (text not in dropped):
                yield f"{handle} has {text!r} {count} times{', though cancelled' * (text in dropped)}"
        mine = sorted(
            (each for each in seen.sent if each.handle == handle and each.text in delivered), key=lambda each: each[1:3]
        )
        for _, group in itertools.groupby(mine, lambda each: each[1:3]):
            if (places := [delivered.index(each.text) for each in group]) != sorted(places):
                yield f"{handle} has messages out of order: {delivered}"
        entries = world.transcript(handle)[1:]
        if any(entry["parentId"] != before["id"] for before, entry in itertools.pairwise(entries)):
            yield f"the transcript of {handle} branches, as if two Pi had written it"


def check_answers(world: World, seen: Evidence) -> Iterator[str]:
    stored: dict[tuple[str, int], dict[str, Any]] = {}
    for turn, status, covers in seen.answers:
        handle, number = key = turn["handle"], turn["turn"]
        if key not in stored:
            stored[key] = world.json("wait", handle, "--turn", str(number), status=None)
        if stored[key] != turn | {"setbacks": []}:
            yield f"turn {number} of {handle} was printed as {turn}, and now reads {stored[key]}"
        if (status == 0) != (turn["outcome"] == "completed" and not turn["setbacks"]):
            yield f"exit status {status} for {turn}"
        if turn["outcome"] == "completed":
            prompts = seen.prompts.get(turn["text"].split("\n\n")[-1])
            if not prompts or prompts[0] != world.delivered(handle)[0]:
                yield f"{turn} is no answer of the model's to that run"
            elif missed := set(covers) - set(prompts) - cancelled(world, handle):
                yield f"{turn} is stale: the model had not seen {missed}"


def check_leftovers(world: World, kills: Container[str]) -> Iterator[str]:
    """A killed holder leaves its socket for the next one to replace, as does a worker that was starting a holder."""
    with suppress(AssertionError):  # The tmux server leaves a moment after its last session.
        until(lambda: not world.processes(), deadline=5)
    yield from (f"a process is left: {process}" for process in world.processes())
    yield from (f"a tmux session is left: {name}" for name in world.sessions())
    spared = "holder.sock" if any(kind in kills for kind in ("holder", "worker", "tmux server")) else None
    for path in world.state.rglob("*"):
        if (path.is_socket() or path.suffix == ".pipe") and path.name != spared:
            yield f"a socket or pipe is left: {path}"
        elif path.name == "holder.log" and (log := path.read_text()):
            yield f"the holder has failed: {log}"
    if any(request.key != SECRET for request in world.model.requests):
        yield "a Pi did not have the key"
    for path in world.root.rglob("*"):
        if path.is_file() and SECRET.encode() in path.read_bytes():
            yield f"the key is in {path}"
