"""The morning report: what needs a person, and what became of each run."""

import re
import shlex
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import StorageError, SubagentError, UnknownRunError
from ..core.failures import Cause
from ..core.limits import flag, over_budget
from ..core.state import State
from ..results.types import Need, Report, Row, Status, status_of
from ..session.family import in_reach
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..worktrees import ignored_files, taken
from ..worktrees.opening import located, worktree_of
from ..worktrees.state import WorktreeState
from ..worktrees.worktree import Worktree
from .budget import budget

# Each cause's title and the command that helps, in the order shown. RUN stands for one run, and RUNS for the group.
NEEDS = {
    "question": ("A question", 'subagent send RUN "ANSWER"'),
    "approval": ("A call to approve or deny", "subagent approve RUN"),
    "dialog": ("A dialog", "subagent attach RUN"),
    "unanswered": ("A call that nobody approved", "subagent resume RUNS"),
    "budget": ("The budget is spent", "subagent budget DOLLARS SESSION && subagent resume --all SESSION"),
    "account": ("A bad key or bill", "subagent resume RUNS"),
    "limit": ("A provider's limit", "subagent resume RUNS --retry-for 8h"),
    "outage": ("An outage", "subagent resume RUNS"),
    "request": ("The request failed", "subagent logs RUN --tail 10"),
    "over_limit": ("Over a limit", "subagent resume RUNS LIMIT"),
    "loop": ("Went round in a loop", 'subagent send RUN "MESSAGE"'),
    "check_failed": ("The check failed", 'subagent send RUN "MESSAGE"'),
    "protected": ("Changed protected files", "subagent diff RUN --protected"),
    "review": ("The review failed", 'subagent send RUN "MESSAGE"'),
    "truncated": ("Cut off", 'subagent send RUN "MESSAGE"'),
    "failed": ("Failed", "subagent resume RUNS"),
    "held_back": ("Held back by another run", "subagent resume RUNS"),
    "interrupted": ("Interrupted", "subagent resume RUNS"),
    "stopped": ("Stopped", "subagent resume RUNS"),
    "aborted": ("Aborted", 'subagent send RUN "MESSAGE"'),
    "setback": ("Completed, after a setback", "subagent logs RUN"),
    "warning": ("Completed, with a warning", "subagent logs RUN"),
    "ignored": ("Made files that git ignores", "subagent apply --ignored RUN"),
    "damaged": ("Damaged", "subagent status RUN"),
}
_KINDS_OF_FAILURE = ("budget", "held_back", "account", "limit", "outage")
_EACH_ALONE = ("question", "approval", "dialog", "protected", "review", "loop", "ignored", "damaged")


class _Trouble(NamedTuple):
    kind: str
    """A key of `NEEDS`."""
    message: str
    limit: str | None = None


def report(caller: Caller, session: SessionFolder) -> Report:
    name, money = caller.session or "", budget(caller, session)
    no_money = over_budget(money.budget, "") if money.budget and money.spent >= money.budget else None
    trees: list[tuple[Row, Worktree]] = []
    read = (_read(caller, run, no_money, trees) for run in in_reach(caller, session.runs()))
    found = sorted(filter(None, read), key=lambda each: each[0])
    _add_changes(trees)
    groups: dict[tuple[str, str], tuple[_Trouble, list[Row]]] = {}
    ignored = [(row, _Trouble("ignored", listed(row.ignored_files))) for _, row, _ in found if row.ignored_files]
    for row, cause in [*((row, cause) for _, row, cause in found), *ignored]:
        if cause:  # Messages that differ only in an id, a number or a time have one cause.
            same = row.handle if cause.kind in _EACH_ALONE else re.sub(r"\w*\d\w*", "", cause.message.split("\n")[0])
            groups.setdefault((cause.kind, same), (cause, []))[1].append(row)
    needs = [
        Need(cause.kind, cause.message, _command(cause, rows, name), [row.handle for row in rows])
        for cause, rows in sorted(groups.values(), key=lambda group: list(NEEDS).index(group[0].kind))
    ]
    rows = [row for _, row, _ in found]
    seconds = round(sum(row.seconds for row in rows), 1)
    return Report(name, money.budget, money.spent, seconds, needs, rows, money.warnings)


def _command(cause: _Trouble, rows: list[Row], session: str) -> str:
    words = {
        "RUN": rows[0].handle,
        "RUNS": " ".join(row.handle for row in rows),
        "SESSION": f"--session={shlex.quote(session)}",
        "LIMIT": f"{flag(cause.limit or 'max_cost')} MORE",
    }
    command = NEEDS[cause.kind][1]
    if " send " in command and rows[0].state in ("stopped", "interrupted"):
        command = f"subagent resume RUN && {command}"
    return " ".join(words.get(word, word) for word in command.split())


def _read(
    caller: Caller, run: RunFolder, no_money: Cause | None, trees: list[tuple[Row, Worktree]]
) -> tuple[float, Row, _Trouble | None] | None:
    try:
        settings = load_settings(run)
        state, has_worker = Journal(run).snapshot()
    except UnknownRunError:
        return None
    except StorageError as error:
        return float("inf"), Row(run.handle, None, "", "failed"), _Trouble("damaged", str(error))
    status = status_of(run, settings, state, has_worker=has_worker)
    outcome = None if state.unfinished else state.last.outcome
    check = "passed" if outcome and state.last.check_passed else None
    if outcome == "check_failed" and state.last.verdict != "fail":
        check = "failed"
    seconds = round(state.seconds + (status.turn_seconds if state.unfinished else 0), 1)
    row = Row(run.handle, state.name, state.task, status.state, outcome, check, seconds=seconds)
    row.cost, row.paused_until = state.usage.cost, status.paused_until
    row.cuts, row.nudges, row.restarts = state.cuts, state.nudges, state.restarts
    if outcome and state.last.verdict:
        row.review = f"{state.last.verdict}ed"
    if settings.worktree:
        row.ignored_files = status.ignored_files
        with suppress(SubagentError):  # The repository may be gone.
            trees.append((row, worktree_of(caller, run, located(caller, run, settings))))
    if no_money and status.state == "queued":
        return settings.created_at, row, _Trouble("budget", no_money.message)
    return settings.created_at, row, _trouble(status, state)


def _add_changes(trees: list[tuple[Row, Worktree]]) -> None:
    by_repository = defaultdict[str, list[tuple[Row, Worktree, WorktreeState]]](list)
    for row, tree in trees:
        with suppress(SubagentError):
            by_repository[tree.storage.git_folder].append((row, tree, tree.state()))

    def add(held: set[str], row: Row, tree: Worktree, state: WorktreeState) -> None:
        with suppress(SubagentError):
            work = tree.work_given(state) if state.packed else tree.work()
            row.files_changed, row.landed = taken.summary(tree, state, work, held)
            if row.state != "busy":
                row.ignored_files = ignored_files.named(ignored_files.unfetched(tree, state, work))

    with ThreadPoolExecutor(4) as pool:
        for made in by_repository.values():
            with suppress(SubagentError):
                add_one = partial(add, taken.on_branches(made[0][1].git, [state for *_, state in made]))
                list(pool.map(add_one, *zip(*made, strict=True)))


def _trouble(status: Status, state: State) -> _Trouble | None:
    cause = state.cause
    if status.question and status.state in ("blocked", "interrupted", "stopped"):
        return _Trouble("question", status.question)
    if status.state == "blocked":
        return _Trouble("approval" if status.request else "dialog", status.activity or "")
    if cause and (cause.kind == "budget" or status.state == "failed"):
        return _Trouble(cause.kind if cause.kind in _KINDS_OF_FAILURE else "failed", str(cause))
    if status.state == "interrupted":
        return _Trouble("interrupted", "its process was killed, as in a crash or a reboot")
    if state.turn and state.is_paused_by_account:
        return _Trouble("account", "\n".join(state.turn.warnings))
    if state.unfinished:
        return _Trouble("stopped", "it was stopped with work left") if status.state == "stopped" else None
    if cause and cause.kind in ("unanswered", "protected", "review", "loop"):
        return _Trouble(cause.kind, str(cause))
    if cause and state.last.outcome not in (None, "completed"):
        kind = cause.error_kind if state.last.outcome == "error" else str(state.last.outcome)
        return _Trouble(kind, str(cause), cause.limit)
    if state.proof.dispute_offset is not None:
        return _Trouble("protected", "it passes the check of `land` only with its changes to protected files")
    if state.setbacks:
        return _Trouble("setback", "; ".join(each.text for each in state.setbacks))
    return _Trouble("warning", "\n".join(state.last.warnings)) if state.last.warnings else None
