"""`subagent status` and `subagent list`."""

from collections.abc import Collection
from typing import Annotated, get_args

import typer

from ..api.session import Session
from ..core.errors import InputError
from ..core.events import Outcome
from ..supervision.results import Status
from . import output
from .parameters import AllSessions, Handle, Json, SessionName
from .tables import table

_ALWAYS = ("handle", "name", "state", "age", "cwd", "model", "thinking", "pending", "session", "turns", "outcome")
_IF_SET = ("role", "parent", "branch", "worktree", "goal", "goal_status", "activity", "error", "notice")
_IF_HELD = ("question", "paused_until", "pause_reason", "sandbox")
_COLUMNS = ("HANDLE", "NAME", "STATE", "AGE", "CWD", "MODEL", "OUTCOME", "COST")


def status_command(run: Handle, as_json: Json = False, session: SessionName = None) -> None:
    """Show one run.

    \b
    Examples:
      subagent status review
      subagent status review --json | jq -r .state
    """
    status = Session(session).get(run).status()
    if as_json:
        output.emit(status)
    else:
        lines = {key: "-" if value is None else output.inert(str(value)) for key, value in _fields(status).items()}
        lines["state"] = output.paint(status.state, output.STATE_COLOURS[status.state])
        print("\n".join(f"{key}: {value}" for key, value in lines.items()), flush=True)
    if status.state == "idle":
        output.stop_hint(status.handle)
    elif status.state == "blocked":
        from .answers import unblock_hint

        output.hint(unblock_hint(status))
    elif status.state in ("interrupted", "failed"):
        output.hint(f"Run `subagent resume {status.handle}` to carry on.")


def _fields(status: Status) -> dict[str, object]:
    values = vars(status)
    return {
        **{key: values[key] for key in _ALWAYS},
        **{key: values[key] for key in (*_IF_SET, *_IF_HELD) if values[key]},
        **({"request": output.exact_call(status.request)} if status.request else {}),
        **({"asleep": "true"} if status.asleep else {}),
        "tokens": status.usage.total_tokens,
        "cost": output.dollars(status.usage.cost),
        "tmux_session": status.tmux_session,
        "transcript": status.transcript,
    }


def list_command(
    states: Annotated[
        list[str] | None, typer.Option("--state", metavar="STATE", help="Only runs in this state. Repeatable.")
    ] = None,
    outcomes: Annotated[
        list[str] | None,
        typer.Option("--outcome", metavar="OUTCOME", help="Only runs whose last turn ended so. Repeatable."),
    ] = None,
    all_sessions: AllSessions = False,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """List this session's runs, oldest first.

    Where no session is named, it lists all runs.

    \b
    Examples:
      subagent list
      subagent list --json | jq -r '.[].state'
    """
    wanted, ended = _chosen("a state", states, output.STATE_COLOURS), _chosen("an outcome", outcomes, get_args(Outcome))
    owner = Session(session)
    statuses = owner.statuses(all_sessions=all_sessions or not owner.is_named, on_damaged=output.warning)
    fell_short = sum(each.state != "failed" and bool(each.error) for each in statuses) if "failed" in wanted else 0
    statuses = [each for each in statuses if each.state in (wanted or [each.state])]
    statuses = [each for each in statuses if each.outcome in ended] if ended else statuses
    if as_json:
        output.emit(statuses)
    elif statuses:
        table(_COLUMNS, _tree(statuses))
    else:
        output.result("no subagents")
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
    return [*(cell or "-" for cell in cells), output.dollars(status.usage.cost)]
