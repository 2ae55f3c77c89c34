"""`subagent status` and `subagent list`."""

from typing import Annotated

import typer

from ..api.session import Session
from ..core.errors import InputError
from ..supervision.results import Status
from . import output
from .parameters import AllSessions, Handle, Json, SessionName
from .tables import table

_ALWAYS = ("handle", "name", "state", "age", "cwd", "model", "thinking", "pending", "session", "turns", "outcome")
_IF_SET = ("role", "parent", "branch", "worktree", "goal", "goal_status", "activity", "error", "notice")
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
        **{key: values[key] for key in _IF_SET if values[key]},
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
    wanted = {state.strip() for entry in states or () for state in entry.split(",")}
    if unknown := wanted - output.STATE_COLOURS.keys():
        raise InputError(f"{min(unknown)!r} is not a state; use one of {', '.join(output.STATE_COLOURS)}")
    owner = Session(session)
    statuses = owner.statuses(all_sessions=all_sessions or not owner.is_named, on_damaged=output.warning)
    statuses = [status for status in statuses if status.state in wanted] if wanted else statuses
    if as_json:
        output.emit(statuses)
    elif statuses:
        table(_COLUMNS, _tree(statuses))
    else:
        output.result("no subagents")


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
