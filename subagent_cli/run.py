"""One child. A `Run` keeps no state, so threads and processes may share it.

The modules behind the slower verbs are imported when used, which keeps `status` quick.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar, Unpack

from .core.durations import parse_duration
from .core.errors import InputError, RunError, SubagentError
from .core.events import Accepted, GoalClosed, GoalSet, MessageKind, Named
from .family import check_reach, this_run
from .results import Delivery, Removal, Request, Status, Turn, status_of
from .store.journal import Journal
from .store.paths import RunFolder
from .store.settings import Settings, load_settings

if TYPE_CHECKING:
    from pydantic import BaseModel

    from .events import Event
    from .message import FilePath
    from .options import LimitOptions
    from .waiting import Progress

_DELIVERIES: dict[MessageKind, Delivery] = {"prompt": "prompted", "steer": "steered", "follow_up": "follow-up queued"}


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
        from copy import copy

        from .waiting import MessageWait, until_answered

        wait = MessageWait(copy(self._journal), self._run._caller, self.id)
        return self._run._typed(until_answered(wait, seconds(timeout), progress))


class Run:
    """A child, from `Session.spawn` to `remove`."""

    def __init__(
        self,
        folder: RunFolder,
        caller: str | None,
        warnings: Sequence[str] = (),
        answer_type: type[BaseModel] | None = None,
    ) -> None:
        self._answer_type = answer_type
        self.warnings = tuple(warnings)
        """What `spawn` had to leave out, such as a role's tools that Pi does not have."""
        self._folder = folder
        # A parent Pi is not told what its own session has collected or stopped.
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
        journal = Journal(self._journal().run, from_start=True)
        first = next(event for event, *_ in journal.advance() if isinstance(event, Accepted))
        return Receipt(self, journal, first.id, "prompted")

    def status(self) -> Status:
        settings = load_settings(self._folder)
        state, has_worker = Journal(self._folder).snapshot()
        return status_of(self._folder, settings, state, has_worker=has_worker)

    def send(self, *messages: str, files: FilePath | Sequence[FilePath] = (), follow_up: bool = False) -> Receipt:
        """Start a turn, or steer the open one. A `follow_up` waits to be a turn of its own."""
        from .message import compose
        from .sending import send
        from .workspace.branch import drift

        check_reach(self._folder, "send to")
        content, settings, journal = compose(messages, files), load_settings(self._folder), Journal(self._folder)
        moved = drift(settings.cwd, settings.branch)
        accepted = send(journal, settings, content, follow_up=follow_up)
        return Receipt(self, journal, accepted.id, _DELIVERIES[accepted.kind], [moved] if moved else [])

    def wait(
        self, timeout: float | str | None = None, *, turn: int | None = None, progress: Progress | None = None
    ) -> Turn:
        """The last turn, once everything accepted is answered; or the one numbered `turn`.

        A turn that did not complete is returned too. `progress` gets the run's status as it changes.
        """
        from .waiting import NumberedWait, Wait, until_answered

        journal = Journal(self._folder)
        wait = Wait(journal, self._caller) if turn is None else NumberedWait(journal, self._caller, turn)
        return self._typed(until_answered(wait, seconds(timeout), progress))

    def logs(self, *, tail: int | None = None, follow: bool = False) -> Iterator[Event]:
        """The conversation, or its last `tail` events. With `follow`, what comes next too, while there is a worker."""
        from .history import log

        return log(self._journal().run, tail, follow=follow)

    def events(self) -> Iterator[Event]:
        """What the run has done since it was last idle, and then as it happens, until everything is answered."""
        from .history import current_events

        return (self._typed(each) if isinstance(each, Turn) else each for each in current_events(self._journal().run))

    def set_goal(self, text: str) -> None:
        """Give it a standing goal, from its next model request on. This starts no turn."""
        from .options import check_text

        self._change_goal(GoalSet(check_text(text, "the goal")))

    def finish_goal(self) -> None:
        self._change_goal(GoalClosed("done", "marked done from outside"))

    def clear_goal(self) -> None:
        self._change_goal(GoalSet(None))

    def diff(self, *, stat: bool = False) -> bytes:
        """All that it has changed in its worktree, as a patch for `git apply`."""
        from .worktrees import worktree_of

        return worktree_of(self._folder, load_settings(self._folder)).diff(stat=stat)

    def apply(self, *, rebind: bool = False) -> list[str]:
        """Merge its new changes into the original working tree, all or nothing. Returns the paths that changed."""
        from .worktrees import apply

        check_reach(self._folder, "apply")
        return apply(self._folder, rebind=rebind)

    def rename(self, name: str) -> None:
        from .options import check_name
        from .store.sockets import poke

        check_reach(self._folder, "rename")
        self._journal().append(Named(check_name(name)))
        poke(self._folder)

    def attach(self) -> None:
        """Show the child's screen in this terminal."""
        from .visiting import attach

        attach(self._journal().run)

    def approve(self, *, request: Request | str | None = None, remember: bool = False) -> Request:
        """Allow the pending tool call, if it is `request` or has that id. `remember` allows it for the session."""
        from .approvals import decide

        return decide(self._journal(), request, allow=True, by="terminal", remember=remember)

    def deny(self, reason: str | None = None, *, request: Request | str | None = None) -> Request:
        """Refuse the pending tool call. The child is told the reason, and carries on."""
        from .approvals import decide, is_agent

        check_reach(self._folder, "deny the calls of")
        if not isinstance(reason, str | None):
            raise InputError("the reason must be text; name the request with `request=`")
        return decide(self._journal(), request, allow=False, by="agent" if is_agent() else "terminal", reason=reason)

    def abort(self) -> int:
        """End the open turn and keep the child. Returns how many waiting messages were cancelled."""
        from .lifecycle import abort

        check_reach(self._folder, "abort")
        return abort(self._journal().run, self._caller)

    def stop(self) -> None:
        """End the open turn and every process of the child. Messages that Pi has not taken are kept for `resume`."""
        from .lifecycle import stop

        check_reach(self._folder, "stop")
        stop(self._folder, self._caller)

    def resume(
        self,
        *,
        provider: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        rebind: bool = False,
        **limits: Unpack[LimitOptions],
    ) -> None:
        """Reopen a stopped run, continue an interrupted one, try again after an error, or go on to a higher limit."""
        from .options import LimitOptions, check_keywords, with_limits, with_model
        from .resuming import resume

        check_reach(self._folder, "resume")
        check_keywords("resume", limits, LimitOptions)
        if caller := this_run(self._folder.session.home):
            from .nesting import limits_within

            limits_within(caller, with_limits(Settings("", 0, "", ""), limits).limits)
        resume(
            self._journal().run,
            lambda old: with_limits(with_model(old, provider, model, thinking), limits),
            rebind=rebind,
        )

    def remove(self, *, force: bool = False) -> Removal:
        """Stop the run and delete it. Without `force`, unfinished work is refused, and an unapplied worktree kept."""
        from .removal import remove

        check_reach(self._folder, "remove")
        return remove(self._folder, self._caller, force=force)

    def _change_goal(self, event: GoalSet | GoalClosed) -> None:
        from .store.sockets import poke

        check_reach(self._folder, "change the goal of")
        with (journal := self._journal()).locked() as state:
            if isinstance(event, GoalClosed) and not state.goal:
                raise RunError(f"{self.handle} has no goal")
            journal.append(event)
        poke(self._folder)

    def _typed(self, turn: Turn) -> Turn:
        """A model's own validators say more than its JSON Schema, and may still refuse the answer."""
        if self._answer_type and turn.data is not None:
            try:
                turn.data = self._answer_type.model_validate_json(turn.text)
            except ValueError as error:
                turn.outcome, turn.error, turn.data = "check_failed", str(error), None
        return turn

    def _journal(self) -> Journal:
        """Nothing touches a run before its format is known to be ours."""
        load_settings(self._folder)
        return Journal(self._folder)


_Result = TypeVar("_Result")


def each_at_once(
    runs: Iterable[Run], act: Callable[[Run], _Result], on_error: Callable[[Run, SubagentError], None] | None
) -> dict[Run, _Result]:
    """One that fails does not hold back the others. Without `on_error`, the first error is raised at the end."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(32) as pool:
        outcomes = {run: pool.submit(act, run) for run in dict.fromkeys(runs)}
    results = {}
    for run, outcome in outcomes.items():
        try:
            results[run] = outcome.result()
        except SubagentError as error:
            if not on_error:
                raise
            on_error(run, error)
    return results
