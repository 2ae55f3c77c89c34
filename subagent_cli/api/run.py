"""One child. A `Run` keeps no state, so threads and processes may share it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Literal, TypeVar, Unpack

from .. import verbs
from ..core.durations import parse_duration
from ..core.errors import InputError, SubagentError
from ..core.events import Accepted, MessageKind
from ..core.values import paths, switch
from ..session.family import check_reach
from ..session.steps import Steps, blocking, only
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller, FilePath

if TYPE_CHECKING:
    from pydantic import BaseModel

    from ..request.options import ResumeOptions
    from ..results.log_events import Event
    from ..results.records import Acceptance, Applied, Removal
    from ..results.turn import Turn
    from ..results.types import Request, Status
    from ..verbs.wait import Progress

_Result = TypeVar("_Result")
_HEAD_START = 0.02
Delivery = Literal["prompted", "steered", "follow-up queued", "answered"]
_DELIVERIES: dict[MessageKind, Delivery] = {
    "prompt": "prompted",
    "steer": "steered",
    "follow_up": "follow-up queued",
    "answer": "answered",
}


def seconds(timeout: float | str | None) -> float | None:
    return None if timeout is None else parse_duration(timeout)


class Receipt:
    """A message that is stored, and so will be delivered once or reported cancelled."""

    def __init__(
        self, run: Run, journal: Journal, message: str, delivery: Delivery, warnings: Sequence[str] = ()
    ) -> None:
        self._run, self._journal = run, journal
        self.warnings = tuple(warnings)
        self.handle = journal.run.handle
        self.id = message
        self.delivery = delivery

    def wait(self, timeout: float | str | None = None, *, progress: Progress | None = None) -> Turn:
        """The turn that took this very message. Raises `RunError` if the message was cancelled."""
        return only(blocking(self._waiting(timeout, progress)))

    def _waiting(self, timeout: float | str | None, progress: Progress | None) -> Steps[Turn]:
        wait = verbs.wait.MessageWait(copy(self._journal), self._run._caller, self.id)
        yield from map(self._run._typed, verbs.wait.until_answered(wait, seconds(timeout), progress))


class Run:
    """A child, from `Session.spawn` to `remove`."""

    def __init__(
        self,
        folder: RunFolder,
        caller: Caller,
        warnings: Sequence[str] = (),
        answer_type: type[BaseModel] | None = None,
    ) -> None:
        self._answer_type = answer_type
        self.warnings = tuple(warnings)
        """What `spawn` had to leave out, such as a role's tools that Pi does not have."""
        self._folder = folder
        self._caller = caller

    def __repr__(self) -> str:
        return f"<Run {self.handle}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other._folder == self._folder

    def __hash__(self) -> int:
        return hash(self._folder)

    @property
    def handle(self) -> str:
        return self._folder.handle

    @property
    def task(self) -> Receipt:
        """The message that the run was spawned with."""
        journal = Journal(self._open(only_looks=True), from_start=True)
        first = next(event for event, *_ in journal.advance() if isinstance(event, Accepted))
        return Receipt(self, journal, first.id, "prompted")

    def status(self) -> Status:
        return verbs.status.status(self._reach(only_looks=True))

    def send(
        self,
        *messages: str,
        files: FilePath | Sequence[FilePath] = (),
        follow_up: bool = False,
        idempotency_key: str | None = None,
    ) -> Receipt:
        """Start a turn, or steer the open one. A `follow_up` waits to be a turn of its own.

        With an `idempotency_key` that the run has had before, nothing is sent, and the receipt is that message's.
        """
        folder, follow_up = self._open(), switch("follow_up", follow_up)
        journal, accepted, warnings = verbs.send.send(
            self._caller, folder, messages, files, follow_up=follow_up, key=idempotency_key
        )
        return Receipt(self, journal, accepted.id, _DELIVERIES[accepted.kind], warnings)

    def wait(
        self, timeout: float | str | None = None, *, turn: int | None = None, progress: Progress | None = None
    ) -> Turn:
        """The last turn, once everything accepted is answered; or the one numbered `turn`.

        A turn that did not complete is returned too. `progress` gets the run's status as it changes.
        """
        return only(blocking(self._waiting(timeout, turn, progress)))

    def logs(self, *, tail: int | None = None, follow: bool = False) -> Iterator[Event]:
        """The conversation, or its last `tail` events. With `follow`, what comes next too, while there is a worker."""
        self._open(only_looks=True)
        return blocking(self._logs(tail, switch("follow", follow)))

    def events(self) -> Iterator[Event]:
        """What the run has done since it was last idle, and then as it happens, until everything is answered."""
        self._open(only_looks=True)
        return blocking(self._events())

    def set_goal(self, text: str) -> None:
        """Give it a standing goal, from its next model request on. This starts no turn."""
        verbs.goal.set_goal(self._open(), text)

    def finish_goal(self) -> None:
        verbs.goal.finish_goal(self._open())

    def clear_goal(self) -> None:
        verbs.goal.clear_goal(self._open())

    def diff(self, *only: FilePath, stat: bool = False, protected: bool = False) -> bytes:
        """What it has changed in its worktree, or `only` under these paths, as a patch for `git apply`.

        With `protected`, it is the changes that `accept` would accept.
        """
        folder = self._open(only_looks=True)
        if switch("protected", protected):
            if only or stat:
                raise InputError("--protected takes no paths, and no --stat")
            return verbs.accept.disputed_patch(folder)
        return verbs.diff.diff(self._caller, folder, paths("only", only), stat=switch("stat", stat))

    def accept(self) -> Acceptance:
        """Accept its changes to protected files. Its work then counts as completed, and what waits for it goes on."""
        return verbs.accept.accept(self._caller, self._open())

    def apply(
        self, *, rebind: bool = False, exclude: str | Sequence[str] = (), ignored: bool = False, force: bool = False
    ) -> Applied:
        """Merge its new changes into the original working tree, all or nothing. Returns the paths that changed.

        With `ignored`, copy the files that it made and git ignores instead. Work that has not passed needs `force`.
        """
        patterns = paths("exclude", exclude or ())
        if switch("ignored", ignored):
            return verbs.apply.apply_ignored(self._caller, self._open(), exclude=patterns)
        rebind, force = switch("rebind", rebind), switch("force", force)
        return verbs.apply.apply(self._caller, self._open(), rebind=rebind, exclude=patterns, force=force)

    def rename(self, name: str) -> None:
        verbs.rename.rename(self._open(), name)

    def attach(self) -> None:
        """Show the child's screen in this terminal."""
        verbs.attach.attach(self._caller, self._open())

    def approve(self, *, request: Request | str | None = None, remember: bool = False) -> Request:
        """Allow the pending tool call, if it is `request` or has that id. `remember` also makes it a grant."""
        remember, folder = switch("remember", remember), self._open(only_looks=True)
        return verbs.approve.approve(self._caller, folder, request, by="terminal", remember=remember)

    def deny(self, reason: str | None = None, *, request: Request | str | None = None) -> Request:
        """Refuse the pending tool call. The child is told the reason, and carries on."""
        return verbs.approve.deny(self._caller, self._open(), request, by="terminal", reason=reason)

    def abort(self) -> int:
        """End the open turn and keep the child. Returns how many waiting messages were cancelled."""
        return verbs.abort.abort(self._caller, self._open())

    def stop(self) -> None:
        """End the open turn and every process of the child. Messages that Pi has not taken are kept for `resume`."""
        verbs.stop.stop(self._caller, self._reach())

    def resume(
        self,
        *,
        provider: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        rebind: bool = False,
        fresh: bool = False,
        **limits: Unpack[ResumeOptions],
    ) -> list[str]:
        """Reopen a stopped run, continue an interrupted one, try again after an error, or go on to a higher limit.

        With `fresh`, it starts its task again. Returns lines of text, such as where its earlier work then is.
        """
        changes = {"provider": provider, "model": model, "thinking": thinking, **limits}
        rebind, anew = switch("rebind", rebind), verbs.fresh.Fresh() if switch("fresh", fresh) else None
        verbs.resume.mark_due([run := self._open()])
        said = verbs.resume.resume(self._caller, run, changes, rebind=rebind, awake=True, lifts_pause=True, fresh=anew)
        verbs.resume.start_landing(self._caller, [run])
        return said

    def remove(self, *, force: bool = False) -> Removal:
        """Stop the run and delete it. Without `force`, unfinished work is refused, and an unapplied worktree kept."""
        return verbs.rm.remove(self._caller, self._reach(), force=switch("force", force))

    def _waiting(self, timeout: float | str | None, turn: int | None, progress: Progress | None) -> Steps[Turn]:
        folder, limit = self._reach(only_looks=True), seconds(timeout)
        if turn is None:
            steps = verbs.wait.until_answered(verbs.wait.Wait(Journal(folder), self._caller), limit, progress)
        else:
            steps = verbs.wait.numbered(self._caller, folder, turn, limit, progress)
        yield from map(self._typed, steps)

    def _logs(self, tail: int | None, follow: bool, on_output: Callable[[str], None] = lambda _: None) -> Steps[Event]:
        folder = self._open(only_looks=True)
        yield from verbs.logs.log(folder, tail, follow=switch("follow", follow), on_output=on_output)

    def _events(self) -> Steps[Event]:
        yield from map(self._typed, verbs.logs.current_events(self._open(only_looks=True)))

    def _typed(self, turn: _Result) -> _Result:
        return verbs.wait.typed(turn, self._answer_type)

    def _reach(self, *, only_looks: bool = False) -> RunFolder:
        """Every verb gets the run's folder from here."""
        check_reach(self._caller, self._folder, only_looks=only_looks)
        return self._folder

    def _open(self, *, only_looks: bool = False) -> RunFolder:
        """Nothing touches a run before its format is known to be ours."""
        load_settings(folder := self._reach(only_looks=only_looks))
        return folder


def each_at_once(
    runs: Iterable[Run], act: Callable[[Run], _Result], on_error: Callable[[Run, SubagentError], None] | None
) -> dict[Run, _Result]:
    """Act on all the runs, even if one fails. Without `on_error`, the first error is raised at the end.

    Each has a head start on the next. So quick ones take turns, which is twice as fast as competing for Python's lock,
    and slow ones overlap.
    """
    from concurrent.futures import ThreadPoolExecutor, wait

    pool, outcomes = ThreadPoolExecutor(32), {}
    try:
        for run in dict.fromkeys(runs):
            outcomes[run] = pool.submit(act, run)
            wait([outcomes[run]], _HEAD_START)
        wait(outcomes.values())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, no more is begun.
    results = {}
    for run, outcome in outcomes.items():
        try:
            results[run] = outcome.result()
        except SubagentError as error:
            if not on_error:
                raise
            on_error(run, error)
    return results
