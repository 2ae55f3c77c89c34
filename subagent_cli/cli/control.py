"""The commands that act on runs: `attach`, `rename`, `abort`, `stop`, `resume` and `rm`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import typer

from ..core.errors import InputError, SubagentError
from ..run import Run
from ..session import Session
from . import exit_status, output
from .parameters import Handle, Handles, Json, SessionName


def attach_command(run: Handle, session: SessionName = None) -> None:
    """Show a child's own screen, from inside or outside tmux. Typing there works.

    \b
    Example:
      subagent attach review
    """
    Session(session).get(run).attach()


def rename_command(
    run: Handle,
    name: Annotated[str, typer.Argument(metavar="NAME", help="One line, up to 64 characters.")],
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Give a run another name.

    \b
    Example:
      subagent rename a1b2c3 review
    """
    child = Session(session).get(run)
    child.rename(name)
    report(child, "renamed", as_json, f" {name.strip()}", name=name.strip())


def abort_command(run: Handle, as_json: Json = False, session: SessionName = None) -> None:
    """End the open turn, cancel the waiting messages, and keep the child.

    \b
    Example:
      subagent abort review
    """
    child = Session(session).get(run)
    cancelled = child.abort()
    report(child, "aborted", as_json, cancelled=cancelled)
    if cancelled:
        output.hint(f"Cancelled {cancelled} message{'s' * (cancelled > 1)} that the child had not taken.")


def stop_command(runs: Handles = None, as_json: Json = False, session: SessionName = None) -> int:
    """End children. Their answers stay, and so do undelivered messages, for `resume`.

    \b
    Example:
      subagent stop review tests
    """
    return _each(Session(session), runs, Run.stop, "stopped", as_json)


def resume_command(
    run: Handle,
    model: Annotated[str | None, typer.Option(metavar="ID", help="Move it to another model.")] = None,
    provider: Annotated[str | None, typer.Option(metavar="NAME", help="Move it to another provider.")] = None,
    thinking: Annotated[str | None, typer.Option(metavar="LEVEL", help="Change its thinking level.")] = None,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Carry on: reopen a stopped run, continue an interrupted one, or try again after an error.

    \b
    Examples:
      subagent resume review
      subagent resume review --model openai/gpt-5
    """
    child = Session(session).get(run)
    child.resume(provider=provider, model=model, thinking=thinking)
    report(child, "resumed", as_json)


def rm_command(
    runs: Handles = None,
    force: Annotated[bool, typer.Option("--force", help="Even with unfinished work.")] = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Stop runs and delete them, answers and all.

    \b
    Example:
      subagent rm review tests
    """
    return _each(Session(session), runs, lambda child: child.remove(force=force), "removed", as_json)


def report(run: Run, done: str, as_json: bool, more: str = "", **fields: object) -> None:
    if as_json:
        output.emit({"handle": run.handle, "result": done, **fields})
    else:
        output.result(f"{run.handle} {done}{more}")


def _each(session: Session, names: Sequence[str] | None, act: Callable[[Run], object], done: str, as_json: bool) -> int:
    """Act on all at once. One that fails does not hold back the others."""
    if not names:
        raise InputError("name at least one run; `subagent list` shows them")
    status, runs = 0, []
    for name in names:
        try:
            runs.append(session.get(name))
        except SubagentError as error:
            output.error(str(error))
            status = max(status, exit_status(error))
    if runs:
        status = min(status, 1)  # 2 would say that nothing was changed.
    with ThreadPoolExecutor(32) as pool:
        for run, outcome in [(run, pool.submit(act, run)) for run in dict.fromkeys(runs)]:
            try:
                outcome.result()
                report(run, done, as_json)
            except SubagentError as error:
                output.error(str(error))
                status = max(status, exit_status(error))
    return status
