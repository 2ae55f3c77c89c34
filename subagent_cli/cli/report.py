"""`subagent report`."""

import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ..core.calls import counted, listed
from ..core.durations import format_duration
from ..core.errors import InputError
from ..results.markdown import block, code, prose
from ..results.needs import NEEDS
from ..results.records import Branch, Report, Row
from . import output, terminal
from .latest_plan import session_or_plan
from .parameters import Json, SessionName, switch

_COLUMNS = ("Run", "Task", "Outcome", "Check", "Files", "Landed", "Time", "Cost", "Answer")
_MESSAGE_LINES, _FILES_SHOWN, _UNSTARTED_SHOWN = 20, 4, 20
_RESULTS = {"passed": "passes", "failed": "fails", None: "has not been run on its last commit"}


def report_command(
    pr: bool = switch("--pr", "Print the description of a pull request for the branch."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Sum up a plan or a session: its branch, what needs you, and how each run ended.

    If no session is named, it is about the latest plan of this repository or folder. In a pipe, it prints Markdown.

    \b
    Examples:
      subagent report
      subagent report --pr | gh pr create --head pr/night --title Tax --body-file -
      subagent report >> "$GITHUB_STEP_SUMMARY"
    """
    if pr and as_json:
        raise InputError("give --pr or --json, not both")
    owner = session_or_plan(session, names_it=pr)
    if pr:
        output.result(owner.pull_request())
        return
    report = owner.report()
    if as_json:
        output.emit(report)
    elif sys.stdout.isatty():
        for part in _blocks(report, has_table=False):  # A command is printed as it is, so that it can be pasted.
            if isinstance(part, _Command):
                output.result(f"Next: {part.words}\n")
            else:
                terminal.markdown.print_markdown(part)
                output.result("")
    else:
        output.result(markdown(report))
    if report.plan and report.runs and not report.needs and all(row.outcome for row in report.runs):
        clear_up = f"subagent prune --older-than 0 --session {shlex.quote(report.session)}"
        output.hint(f"Once you need its children and their answers no more: {clear_up}")
    if not (report.runs or owner.is_named):
        here = dict.fromkeys(each.session for each in reversed(owner.statuses(all_sessions=True, here=True)))
        others = (
            f"The runs here have the sessions {listed(list(here), 3)}" if here else "`subagent list` shows the others"
        )
        output.hint(f"This is the default session, `shell`. {others}; give --session NAME.")


class _Command(NamedTuple):
    words: str

    def __str__(self) -> str:
        return f"Next: {code(self.words, in_table=False)}"


def markdown(report: Report) -> str:
    return "\n\n".join(map(str, _blocks(report, has_table=True)))


def about(branch: Branch, quoted: Callable[[str], str] = str) -> str:
    """What it holds, and how its check fares."""
    tasks, commits = counted(branch.tasks, "task"), counted(branch.commits, "commit")
    if not branch.commit:
        return f"{quoted(branch.name)} is gone. Your branch has the work of {branch.landed} of {tasks}."
    words = f"{quoted(branch.name)} holds {branch.landed} of {tasks}, in {commits}."
    if branch.unchanged:
        words += f" {counted(branch.unchanged, 'task')} had nothing to add."
    if branch.behind:
        how = "conflicts with it" if branch.conflicts else "merges with it cleanly"
        words += f" It is {counted(branch.behind, 'commit')} behind {quoted(branch.base or '')}, and {how}."
    if not branch.check:
        return f"{words} The plan has no check."
    words += f" Its check, {quoted(branch.check)}, {_RESULTS[branch.check_result]}."
    return f"{words} It already failed on the starting commit." if branch.failed_at_start else words


def _blocks(report: Report, *, has_table: bool) -> Iterator[str | _Command]:
    rows, session = {row.handle: row for row in report.runs}, code(report.session)
    yield (
        f"# Branch {', '.join(code(each.name) for each in report.branches)}"
        if report.branches
        else f"# Session {session}"
    )
    yield from (about(branch, partial(code, in_table=False)) for branch in report.branches)
    if report.plan:
        yield f"The plan is {code(output.with_tilde(report.plan))}, in the session {session}."
    yield "## Needs a person" if report.needs else "Nothing needs a person."
    for cause, group in groupby(report.needs, lambda need: need.cause):
        needs = list(group)
        count = sum(len(need.runs) for need in needs)
        yield f"### {NEEDS[cause][0]}" + (f": {counted(count, 'run')}" if count else "")
        for need in needs:
            if need.runs:
                yield ", ".join(_name(rows[handle]) for handle in need.runs)
            lines = need.message.splitlines()
            long = len(lines) > _MESSAGE_LINES and need.cause != "question"
            yield block([lines[0], "…", *lines[2 - _MESSAGE_LINES :]] if long else lines)
            yield _Command(need.command)
    yield from _totals(report)
    if report.runs:
        yield from _runs(report.runs, has_table=has_table)


def _runs(rows: Sequence[Row], *, has_table: bool) -> Iterator[str]:
    unstarted = [row.handle for row in rows if row.state == "queued" and not (row.seconds or row.cost)]
    hidden = set(unstarted[_UNSTARTED_SHOWN:])
    shown = [row for row in rows if row.handle not in hidden]
    yield "## Runs"
    if has_table:
        table = [_COLUMNS, ["---"] * len(_COLUMNS), *map(_cells, shown)]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in table)
    else:
        yield "\n".join(map(_entry, shown))
    if hidden:
        yield f"Not shown: {counted(len(hidden), 'more run')} that had not begun."


def _totals(report: Report) -> Iterator[str]:
    yield "## Totals"
    states = Counter(_shown_state(row).partition(" until")[0] for row in report.runs)
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    of_budget = f" of {output.dollars(report.budget)}" if report.budget else ", with no budget"
    yield f"Runs: {counts or 'none'}. Work: {_time(report.seconds)}. Spent: {output.dollars(report.spent)}{of_budget}."
    totals = {noun: sum(getattr(row, f"{noun}s") for row in report.runs) for noun in ("cut", "nudge", "restart")}
    if any(totals.values()):
        yield f"Along the way: {', '.join(counted(count, noun) for noun, count in totals.items() if count)}."
    yield from (block([warning]) for warning in report.warnings)


def _cells(row: Row) -> list[str]:
    task = row.task if len(row.task) <= 60 else f"{row.task[:59]}…"
    checks = ", ".join(filter(None, [row.check, row.review and f"review {row.review}"]))
    facts = (
        ", ".join([_shown_state(row), *_incidents(row)]),
        checks or "-",
        _files(row),
        row.landed or "-",
        _time(row.seconds),
        output.dollars(row.cost),
    )
    return [_name(row), code(task), *facts, code(row.gist)]


def _entry(row: Row) -> str:
    """A terminal is too narrow for the table."""
    landed = "not landed" if row.landed == "no" else row.landed
    facts = [
        _shown_state(row),
        *_incidents(row),
        row.check and f"check {row.check}",
        row.review and f"review {row.review}",
        landed,
        _time(row.seconds),
        output.dollars(row.cost),
    ]
    lines = [f"- {_name(row)}: {', '.join(filter(None, facts))}", f"Task: {prose(row.task)}"]
    if row.files_changed is not None:
        lines.append(f"Files: {_files(row)}")
    if row.gist:
        lines.append(f"Says: {prose(row.gist)}")
    return "\n  ".join(lines)


def _incidents(row: Row) -> Iterator[str]:
    if row.cuts:
        yield f"hung {counted(row.cuts, 'time')}"
    if row.nudges:
        yield "told of a loop"
    if row.ended_jobs:
        yield f"left {code(listed(row.ended_jobs, 2))} running"


def _files(row: Row) -> str:
    if not row.files_changed:
        return "-" if row.files_changed is None else "none"
    more = row.files_changed - len(shown := row.files[:_FILES_SHOWN])
    return ", ".join(map(code, shown)) + (f" and {more} more" if more > 0 else "")


def _shown_state(row: Row) -> str:
    if row.state == "queued" and row.paused_until:
        return f"paused until {row.paused_until}"
    return row.outcome if row.outcome and row.state != "failed" else row.state


def _name(row: Row) -> str:
    return code(row.name or row.handle)


def _time(seconds: float) -> str:
    hours, rest = divmod(seconds, 3600)
    return f"{hours:.0f}h{rest // 60:02.0f}m" if hours else format_duration(seconds)
