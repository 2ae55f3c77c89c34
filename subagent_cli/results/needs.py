"""What needs a person: each cause, how it is told from a run's state, and the command that helps."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..core.durations import format_duration
from ..core.limits import as_option, reached
from ..core.settings import Settings
from ..core.state import State
from .records import Need, Row
from .types import Status

# Each cause's title and the command that helps, in the order shown. A command with RUN is given once for each run.
NEEDS = {
    "checked_out": ("The branch is checked out", ""),
    "broken_check": ("The branch fails its check, through no task's fault", ""),
    "conflicts": ("The branch conflicts with yours", ""),
    "half_rebuilt": ("A rebuild of the branch has not got to its end", "subagent land --all SESSION BRANCH MORE"),
    "question": ("A question", 'subagent send RUN "ANSWER"'),
    "approval": ("A call to approve or deny", "subagent approve RUN"),
    "dialog": ("A dialog", "subagent attach RUN"),
    "unanswered": ("A call that nobody approved", "subagent resume RUNS"),
    "budget": ("The budget is spent", "subagent budget MORE SESSION && subagent resume --all SESSION"),
    "account": ("A bad key or bill", "subagent resume RUNS"),
    "limit": ("A provider's limit", "subagent resume RUNS --retry-for 8h"),
    "outage": ("An outage", "subagent resume RUNS"),
    "request": ("The request failed", "subagent logs RUN --tail 10"),
    "over_limit": ("Over a limit", "subagent resume RUNS MORE"),
    "loop": ("Went round in a loop", 'subagent send RUN "That way leads nowhere. Try another."'),
    "check_failed": ("The check failed", 'subagent send RUN "Your work was not accepted. Find the cause, and fix it."'),
    "protected": ("Changed protected files, or broke its claim", "subagent diff RUN --protected"),
    "review": ("The review failed", 'subagent send RUN "Put right what the review has found."'),
    "truncated": ("Cut off", 'subagent send RUN "Go on, and keep your answer short."'),
    "left_out": ("Left out of the branch", "subagent land RUNS BRANCH --fix"),
    "gone": ("Its work is gone", "subagent land RUNS BRANCH --fix"),
    "unlanded": ("Has not landed, and nothing is landing it", "subagent resume --all SESSION"),
    "no_changes": (
        "Said that it was done, and changed nothing",
        'subagent send RUN "No file has changed. Do the task."',
    ),
    "failed": ("Failed", "subagent resume RUNS"),
    "interrupted": ("Interrupted", "subagent resume RUNS"),
    "stopped": ("Stopped", "subagent resume RUNS"),
    "aborted": ("Aborted", 'subagent send RUN "Go on with the task."'),
    "held_back": ("Held back by another run", "subagent resume RUNS"),
    "unstarted": ("Never started", ""),
    "too_many": ("A survey has found more than its task may take", ""),
    "looping": ("Still working, and has been going round in a loop", "subagent logs RUN --tail 10"),
    "quiet": ("Still working, but quiet", "subagent logs RUN --tail 10"),
    "weakened": ("Completed, but changed existing tests or their settings", "subagent diff RUN"),
    "setback": ("Completed, after a setback", "subagent logs RUN"),
    "warning": ("Completed, with a warning", "subagent logs RUN"),
    "ignored": ("Made files that git ignores", "subagent apply --ignored RUN"),
    "damaged": ("Damaged", "subagent status RUN"),
}
_KINDS_OF_FAILURE = ("budget", "held_back", "account", "limit", "outage")
_EACH_ALONE = (
    "question",
    "approval",
    "dialog",
    "protected",
    "review",
    "loop",
    "ignored",
    "damaged",
    "left_out",
    "weakened",
    "looping",
    "quiet",
)
_LONG_QUIET, _MOST_COMMANDS = 300.0, 10


class Trouble(NamedTuple):
    kind: str
    """A key of `NEEDS`."""
    message: str
    more: str = ""
    """The words that raise its limit or the budget."""
    branch: str = ""
    command: str = ""
    """In place of the usual one."""


def rebuilding(onto: str, session: str, branch: str) -> str:
    return shlex.join(["subagent", "land", "--all", f"--session={session}", f"--branch={branch}", f"--onto={onto}"])


def needs_of(troubles: Iterable[tuple[Row | None, Trouble]], session: str) -> list[Need]:
    """Messages that differ only in an id, a number or a time have one cause."""
    groups: dict[tuple[str, ...], tuple[Trouble, list[Row]]] = {}
    for row, trouble in troubles:
        is_alone = row and trouble.kind in _EACH_ALONE
        same = row.handle if row and is_alone else re.sub(r"\w*\d\w*", "", trouble.message.partition("\n")[0])
        rows = groups.setdefault((trouble.kind, same, trouble.more, trouble.branch), (trouble, []))[1]
        if row:
            rows.append(row)
    ordered = sorted(groups.values(), key=lambda group: list(NEEDS).index(group[0].kind))
    return [
        Need(each.kind, each.message, _command(each, rows, session), [row.handle for row in rows])
        for each, rows in ordered
    ]


def _command(trouble: Trouble, rows: Sequence[Row], session: str) -> str:
    words = {
        "RUNS": " ".join(row.handle for row in rows),
        "SESSION": f"--session={shlex.quote(session)}",
        "BRANCH": f"--branch={shlex.quote(trouble.branch)}",
        "MORE": trouble.more,
    }
    if not rows:
        return trouble.command
    command = " ".join(words.get(word, word) for word in (trouble.command or NEEDS[trouble.kind][1]).split(" ")).strip()
    if " RUN" not in command:
        return command
    steps = []
    for row in rows[: _MOST_COMMANDS if " send " in command else 1]:
        if " send " in command and row.state in ("stopped", "interrupted"):
            steps.append(f"subagent resume {row.handle}")
        steps.append(command.replace(" RUN", f" {row.handle}"))
    return " && ".join(steps)


def trouble_of(status: Status, state: State, settings: Settings) -> Trouble | None:
    """What its journal alone shows."""
    cause = state.cause
    if status.question and status.state in ("blocked", "interrupted", "stopped"):
        return Trouble("question", status.question)
    if status.state == "blocked":
        return Trouble("approval" if status.request else "dialog", status.activity or "")
    if cause and (cause.kind == "budget" or status.state == "failed"):
        return Trouble(cause.kind if cause.kind in _KINDS_OF_FAILURE else "failed", str(cause))
    if status.state == "interrupted":
        return Trouble("interrupted", "its process was killed, as in a crash or a reboot")
    if state.turn and state.is_paused_by_account:
        return Trouble("account", "\n".join(state.turn.warnings))
    if state.unfinished:
        return _while_unfinished(status, state, settings)
    if cause and cause.kind in ("unanswered", "protected", "review", "loop"):
        return Trouble(cause.kind, str(cause))
    if cause and state.last.outcome not in (None, "completed"):
        kind = cause.error_kind if state.last.outcome == "error" else str(state.last.outcome)
        return Trouble(kind, str(cause), _doubled(settings, cause.limit))
    if state.has_dispute:
        return Trouble("protected", "it passes the check of `land` only with its changes to protected files")
    if state.landing and state.landing.error:
        limit = reached(settings.limits, state.usage)
        command = "subagent land RUNS BRANCH --fix --no-verify" if state.landing.by_broken_hook else ""
        return Trouble(
            "left_out", state.landing.error, _doubled(settings, limit and limit.limit), state.landing.branch, command
        )
    if state.setbacks:
        return Trouble("setback", "; ".join(each.text for each in state.setbacks))
    return Trouble("warning", "\n".join(state.last.warnings)) if state.last.warnings else None


def _while_unfinished(status: Status, state: State, settings: Settings) -> Trouble | None:
    if status.state == "stopped":
        return Trouble("stopped", "it was stopped with work left")
    if status.state == "busy" and state.turn and state.turn.nudge:
        return Trouble("looping", state.turn.nudge)
    if status.state == "busy" and status.quiet_seconds >= min(_LONG_QUIET, settings.max_quiet / 2 or _LONG_QUIET):
        return Trouble(
            "quiet", f"it has shown no sign of life for {format_duration(status.quiet_seconds)}: {status.activity}"
        )
    return None


def _doubled(settings: Settings, limit: str | None) -> str:
    if not (limit and (value := getattr(settings.limits, limit))):
        return ""
    return as_option(limit, 2 * value)
