"""`subagent status` and `subagent list`."""

import sys
from collections.abc import Collection
from typing import Annotated, get_args

import typer

from ..api.session import Session
from ..core.display import inert
from ..core.errors import InputError
from ..core.events import Outcome
from ..results.types import Status
from . import output, terminal
from .finding import find
from .parameters import AllSessions, Handle, Json, SessionName, option, switch
from .tables import table

_ALWAYS = ("handle", "name", "state", "age", "cwd", "model", "thinking", "pending", "session", "turns", "outcome")
_IF_SET = ("role", "parent", "branch", "worktree", "goal", "goal_status", "landing", "activity", "error", "notice")
_IF_HELD = ("question", "paused_until", "pause_reason", "sandbox")
_COLUMNS = ("HANDLE", "NAME", "STATE", "AGE", "CWD", "MODEL", "OUTCOME", "COST", "SESSION")


def status_command(run: Handle, as_json: Json = False, session: SessionName = None) -> None:
    """Show one run's state, and any tool call that waits for approval.

    \b
    Examples:
      subagent status review
      subagent status review --json | jq -r .state
    """
    status = find(Session(session), run).status()
    if as_json:
        output.emit(status)
    else:
        lines = {key: "-" if value is None else inert(str(value)) for key, value in _fields(status).items()}
        lines["state"] = output.paint(status.state, output.STATE_COLOURS[status.state])
        if on_terminal := sys.stdout.isatty():
            lines = {"handle": status.handle, "name": lines["name"], "task": status.task} | lines
            lines.pop("request", None)
        print("\n".join(f"{key}: {value}" for key, value in lines.items()), flush=True)
        if on_terminal and status.request:
            terminal.call.print_call("\nIt asks to run", status.request)
            output.hint(f"\n{status.handle} {status.activity}")  # The start of a long call has scrolled away.
    if status.ignored_files:
        output.hint(f"To get the ignored files that it made: subagent apply --ignored {status.handle}")
    if status.state == "idle":
        output.stop_hint(status.handle)
    elif status.state == "blocked":
        output.hint(output.unblock_hint(status))
    elif status.state in ("interrupted", "failed"):
        output.hint(f"To carry on: subagent resume {status.handle}")


def _fields(status: Status) -> dict[str, object]:
    values = vars(status)
    return {
        **{key: values[key] for key in _ALWAYS},
        **{key: values[key] for key in (*_IF_SET, *_IF_HELD) if values[key]},
        **({"ignored_files": ", ".join(status.ignored_files)} if status.ignored_files else {}),
        **({"request": output.exact_call(status.request)} if status.request else {}),
        **({"asleep": "true"} if status.asleep else {}),
        "tokens": status.usage.total_tokens,
        "cost": output.dollars(status.usage.cost),
        "tmux_session": status.tmux_session,
        "transcript": status.transcript,
    }


def list_command(
    states: Annotated[
        list[str] | None,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only runs in this state, such as busy or blocked. Repeatable.",
            autocompletion=lambda: list(output.STATE_COLOURS),
        ),
    ] = None,
    outcomes: Annotated[
        list[str] | None,
        typer.Option(
            "--outcome",
            metavar="OUTCOME",
            help="Only runs whose last turn ended this way, such as completed or error. Repeatable.",
            autocompletion=lambda: list(get_args(Outcome)),
        ),
    ] = None,
    grep: str | None = option("TEXT", "Only runs with this text in their name, task or answers."),
    here: bool = switch("--here", "Only runs in this git repository."),
    all_sessions: AllSessions = False,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """List runs. `ls` is short for it.

    It lists the runs of your session, or all runs if no session is named. On a terminal, those that need you come
    first. In a pipe, the oldest does.

    \b
    Examples:
      subagent list
      subagent list --here --grep parser
      subagent list --json | jq -r '.[].state'
    """
    wanted, ended = _chosen("a state", states, output.STATE_COLOURS), _chosen("an outcome", outcomes, get_args(Outcome))
    owner = Session(session)
    everywhere = all_sessions or not owner.is_named
    statuses = owner.statuses(all_sessions=everywhere, grep=grep, here=here, on_damaged=output.warning)
    fell_short = sum(each.state != "failed" and bool(each.error) for each in statuses) if "failed" in wanted else 0
    statuses = [each for each in statuses if each.state in (wanted or [each.state])]
    statuses = [each for each in statuses if each.outcome in ended] if ended else statuses
    if as_json:
        output.emit(statuses)
    elif statuses and sys.stdout.isatty():
        terminal.runs.print_list(statuses)
    elif statuses:
        table(_COLUMNS, _tree(statuses))
    else:
        is_filtered = wanted or ended or grep or here
        output.result("no subagents match" if is_filtered and sys.stdout.isatty() else "no subagents")
    if fell_short and not ended:
        output.hint(f"{fell_short} more ended a turn without completing it. See --outcome, or `subagent report`.")


def _chosen(what: str, given: list[str] | None, known: Collection[str]) -> set[str]:
    chosen = {each.strip() for entry in given or () for each in entry.split(",")}
    if unknown := chosen.difference(known):
        raise InputError(f"{min(unknown)!r} is not {what}; use one of {', '.join(known)}")
    return chosen


def _tree(statuses: list[Status]) -> list[list[str]]:
    """Rows with each run's children under it."""
    handles = {status.handle for status in statuses}
    children: dict[str | None, list[Status]] = {}
    for status in statuses:
        children.setdefault(status.parent if status.parent in handles else None, []).append(status)
    rows, due = [], [(status, 0) for status in reversed(children[None])]
    while due:
        status, depth = due.pop()
        rows.append(_row(status, depth))
        due += [(child, depth + 1) for child in reversed(children.get(status.handle, ()))]
    return rows


def _row(status: Status, depth: int) -> list[str]:
    name = f"└{'─' * depth}{status.name or ''}" if depth else status.name
    cells = (status.handle, name, status.state, status.age, status.cwd, status.model, status.outcome)
    return [*(cell or "-" for cell in cells), output.dollars(status.usage.cost), status.session]
