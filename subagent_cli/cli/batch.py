"""`subagent batch`."""

import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from ..api.run import seconds
from ..api.session import Session
from ..core.calls import listed
from ..core.errors import InputError, SubagentError
from ..plans.reading import Source
from ..store.validation import parse_toml
from . import output
from .parameters import Json, Raw, SessionName, Timeout, option, read_prompts, switch
from .plan_end import show_plan

_MOST_NAMED = 20


def batch_command(
    plan: Annotated[str, typer.Argument(metavar="PLAN", help="A TOML file of tasks, or - for standard input.")],
    dry_run: bool = switch("--dry-run", "Check the plan, and start nothing."),
    shard: str | None = option("I/N", "Take only part I of N, with its share of the budget."),
    wait: bool = switch("--wait", "Print only the answers, and exit 0 once every task has landed."),
    stop_on_exit: bool = switch("--stop-on-exit", "With --wait, stop the runs when this command ends."),
    timeout: Timeout = None,
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Start every task of a plan.

    With `branch` at the top of the plan, each task lands there as it finishes, and no command need be running.
    Run it again after a crash or an error: it continues what is unfinished, and repeats nothing.

    \b
    Example:
      subagent batch plan.toml
    """
    if (timeout or stop_on_exit) and not wait:
        raise InputError(f"{'--timeout' if timeout else '--stop-on-exit'} needs --wait")
    seconds(timeout)
    owner, source = Session(session), parse_toml(read_prompts([plan])[0], "standard input") if plan == "-" else plan
    if dry_run:
        if not (tasks := owner.check_plan(source, shard=shard, on_warning=output.warning)):
            output.hint(f"Shard {shard} has no task.")
        for name, run in tasks.items():
            if as_json:
                output.emit({"name": name, "handle": run and run.handle})
            else:
                output.result(f"already spawned {run.handle} {name}" if run else f"would spawn {name}")
        return 0
    try:
        with _stopping(owner) if stop_on_exit else nullcontext():
            return _run(owner, source, shard, timeout, wait=wait, as_json=as_json, raw=raw)
    except KeyboardInterrupt:
        output.hint("The tasks that have started keep working. To start or wait for the rest, run this again.")
        raise


@contextmanager
def _stopping(owner: Session) -> Iterator[None]:
    """Their waiting messages are kept, for the next `batch`. CI sends a second signal if the first takes long."""

    def leave(number: int, _: object) -> None:
        handle(signal.SIG_IGN)
        raise SystemExit(128 + number)

    def handle(action: Callable[[int, object], None] | signal.Handlers) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, action)

    handle(leave)
    try:
        yield
    finally:
        handle(signal.SIG_IGN)
        owner.__exit__(None)


def _run(
    owner: Session, plan: Source, shard: str | None, timeout: str | None, *, wait: bool, as_json: bool, raw: bool
) -> int:
    failures: list[SubagentError] = []
    earlier, warned = dict[str, bool](), defaultdict[str, list[str]](list)
    started = owner.batch(
        plan,
        shard=shard,
        on_error=lambda _, error: failures.append(error),
        on_earlier=earlier.__setitem__,
        on_warning=output.warning,
        progress=output.hint,
    )
    owner = (None if owner.is_named else owner.latest_plan()) or owner
    runs, is_brief = list(started.values()), wait and sys.stderr.isatty() and len(started) > _MOST_NAMED
    for name, run in started.items():
        for warning in run.warnings:
            warned[warning].append(name)
        if as_json and not wait:
            output.emit(run.status())
        elif not is_brief:
            (output.hint if wait else output.result)(f"spawned {run.handle} {name}")
    for warning, names in warned.items():
        for who in names if len(names) <= _MOST_NAMED else [listed(names, 1)]:
            output.warning(f"task {who}: {warning}")
    for words, resumed in (("Left alone, as completed or under way", False), ("Resumed", True)):
        if names := [name for name in earlier if earlier[name] == resumed]:
            output.hint(f"{words}: {listed(names, _MOST_NAMED) if sys.stderr.isatty() else ', '.join(names)}")
    if not runs:
        output.hint(f"Shard {shard} has no task.")
    for failure in failures:
        output.error(str(failure))
    status = show_plan(owner, runs, timeout, as_json=as_json, raw=raw, bar=True) if wait else 0
    return 1 if failures else status
