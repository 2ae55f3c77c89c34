"""Showing a wait, and its end, for `wait`, `send --wait` and `spawn --wait`."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from ..api.run import Run
from ..api.session import Session
from ..core.calls import labelled, named, unforged, ways_to_accept
from ..core.display import inert
from ..core.errors import QuestionError, SubagentError
from ..results.turn import Turn
from ..results.types import Status, Usage
from . import output, terminal

if TYPE_CHECKING:
    from .terminal.activity import LiveActivity
    from .terminal.bar import Bar


class Progress:
    """Says once that a child is blocked or paused. On a terminal it also shows what each is doing, or one bar.

    Where questions end the wait, it prints them, and ends the command.
    """

    def __init__(self, as_json: bool, bar_of: int = 0, look: Callable[[], None] = lambda: None) -> None:
        self._as_json, self._bar_of, self._look = as_json, bar_of, look
        self.names: dict[str, str | None] = {}
        self._told: dict[str, str | None] = {}
        self._live: LiveActivity | Bar | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.clear()
        if isinstance(error, QuestionError):
            for question in error.questions:
                if self._as_json:
                    output.emit(question._asdict())
                else:
                    _heading(question.handle, f"{question.name or ''} asks".strip())
                    output.result(unforged(question.question))
            output.hint(str(error))
            raise SystemExit(3)

    def __call__(self, status: Status) -> None:
        self._look()
        self.names[status.handle] = status.name
        cause = status.request.id if status.request else status.activity
        has_bar = bool(self._bar_of) and sys.stderr.isatty()
        is_news = status.state == "blocked" or (status.paused_until and not has_bar)
        if is_news and self._told.get(status.handle) != cause:
            self._told[status.handle], who = cause, named(status.handle, status.name)
            self.clear()
            if status.state == "blocked":
                see = f"To see the whole call: subagent status {status.handle}\n" if status.request else ""
                output.hint(f"{who} is blocked: {status.activity}\n{see}{output.unblock_hint(status)}")
            elif status.state == "queued":
                output.hint(f"{who} is {status.activity}")
        if sys.stderr.isatty():
            self._live = self._live or (terminal.bar.Bar(self._bar_of) if has_bar else terminal.activity.LiveActivity())
            self._live.update(status)

    def show_again(self) -> None:
        """A bar stays in sight even if no run has news for an hour."""
        if self._live and self._bar_of:
            self._live.show()

    def clear(self) -> None:
        if self._live:
            self._live.close()


def show_notice(run: Run) -> None:
    with suppress(SubagentError):  # Someone may have removed it.
        notice = run.status().notice or ""
        for warning in run.warnings:
            notice = notice.replace(warning, "").strip("; ")
        if notice:
            output.warning(notice)


def show_turn(turn: Turn, *, as_json: bool, raw: bool, has_heading: bool = False) -> int:
    """Print the answer, and what went wrong. Returns the exit status."""
    plain = unforged if has_heading else str
    if as_json:
        output.emit(turn)
    elif turn.text.strip() and sys.stdout.isatty() and not raw and not _is_json(turn.text):
        terminal.markdown.print_markdown(turn.text)
    elif turn.text or turn.outcome == "completed":
        output.result(plain(turn.text))
    who = named(turn.handle, turn.name)
    for warning in turn.warnings:
        output.warning(f"{who}: {warning}")
    for setback in turn.setbacks:
        output.error(plain(f"{who}: {setback}"))
    if turn.outcome != "completed":
        output.error(plain(f"{who}: turn {turn.turn} ended as {turn.outcome}: {turn.error}"))
    if turn.outcome == "error":
        output.hint(f"To try again: subagent resume {turn.handle} (add --model ID for another model)")
    if turn.cause == "protected":
        output.hint(ways_to_accept(turn.handle))
    if turn.cause == "budget":
        output.hint("To carry on, set a higher `subagent budget`, then run `subagent resume --all`.")
    elif turn.cause == "loop":
        output.hint(f'To tell it another way: subagent send {turn.handle} "MESSAGE"')
    elif turn.outcome == "over_limit":
        output.hint(f"To carry on, run `subagent resume {turn.handle}` with a higher value for that limit.")
    return 0 if turn.ok else 1


def show_answers(
    session: Session,
    runs: Sequence[Run],
    timeout: float | str | None,
    *,
    first: bool,
    as_json: bool,
    raw: bool,
    bar: bool = False,
    look: Callable[[], None] = lambda: None,
) -> int:
    """Wait for many runs, or the `first` of them, and print each answer under a heading. Returns the exit status."""
    failures = []
    progress = Progress(as_json, len(runs) if bar and len(runs) > 1 else 0, look)

    def heading(handle: str, name: str | None) -> None:
        progress.clear()
        if not as_json:
            _heading(handle, name)

    def on_error(run: Run, error: SubagentError) -> None:
        failures.append(run.handle)
        heading(run.handle, name := progress.names.get(run.handle))
        if as_json:
            output.emit(vars(Turn(run.handle, name, 0, "error", "", str(error), 0.0, Usage())) | {"turn": None})
        output.error(unforged(str(error)))
        if first:
            raise SystemExit(1)
        progress.show_again()

    with progress:
        in_order = not (first or as_json)
        for turn in session.as_completed(runs, timeout, in_order=in_order, progress=progress, on_error=on_error):
            heading(turn.handle, turn.name)
            if show_turn(turn, as_json=as_json, raw=raw, has_heading=True):
                failures.append(turn.handle)
            if first:
                break
            if not as_json:
                output.result("")
            progress.show_again()
    return 1 if failures else 0


def show_first_ok(session: Session, runs: Sequence[Run], timeout: str | None, *, as_json: bool, raw: bool) -> int:
    """Print the answer of the first run to complete. Those that end otherwise before it are named on stderr.

    One that has changed nothing in its worktree wins only once no other worktree is left to do better.
    """
    working = {run.handle: run for run in runs if _has_worktree(run)}
    winner = idle = None

    def on_error(run: Run, error: SubagentError) -> None:
        working.pop(run.handle, None)
        output.warning(error)

    with Progress(as_json) as progress:
        for turn in session.as_completed(runs, timeout, progress=progress, on_error=on_error):
            progress.clear()
            run, who = working.pop(turn.handle, None), named(turn.handle, turn.name)
            if not turn.ok:
                output.warning(f"{who} did not complete: {turn.error or '; '.join(turn.setbacks)}")
            elif run and working and _has_no_changes(run):
                output.hint(f"{who} has completed with no changes, so the others are waited for.")
                idle = idle or turn
            else:
                winner = turn
            if winner or (idle and not working):
                break
    if not (winner := winner or idle):
        output.error("none of them completed")
        return 1
    if not as_json:
        _heading(winner.handle, winner.name)
    return show_turn(winner, as_json=as_json, raw=raw, has_heading=True)


def _has_worktree(run: Run) -> bool:
    with suppress(SubagentError):  # The wait reports this.
        return bool(run.status().worktree)
    return False


def _has_no_changes(run: Run) -> bool:
    with suppress(SubagentError):
        return not run.diff(stat=True)
    return True


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return True
    return False


def _heading(handle: str, name: str | None) -> None:
    print(output.paint(inert(f"## {labelled(handle, name)}"), "cyan"), flush=True)
