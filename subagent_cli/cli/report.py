"""`subagent report` and `subagent budget`."""

import re
import sys
from collections import Counter
from collections.abc import Iterator

from ..api.session import Session
from ..core.calls import counted, printable
from ..core.durations import format_duration
from ..core.errors import InputError
from ..results.types import Report, Row
from ..verbs.report import NEEDS
from . import output, terminal
from .parameters import Json, SessionName, argument, switch

_COLUMNS = ("Run", "Task", "Outcome", "Check", "Files", "Landed", "Time", "Cost")
_MESSAGE_LINES = 20


def budget_command(
    dollars: str | None = argument("[DOLLARS]", "The new budget."),
    clear: bool = switch("--clear", "Remove the budget."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Set or show what a whole session may spend.

    \b
    Example:
      subagent budget 20 --session night
    """
    if dollars is not None and clear:
        raise InputError("give DOLLARS or --clear, not both")
    if dollars is not None and not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)", dollars):
        raise InputError(f"{dollars!r} is not an amount; write it like 20 or 0.50")
    owner = Session(session)
    if clear or dollars is not None:
        money = owner.set_budget(None if dollars is None else float(dollars.removeprefix("$")))
    else:
        money = owner.budget()
    if as_json:
        output.emit(money)
    else:
        output.result(f"budget: {output.dollars(money.budget) if money.budget else '-'}")
        output.result(f"spent: {output.dollars(money.spent)}")
    for warning in money.warnings:
        output.warning(warning)
    if money.budget and money.spent >= money.budget:
        output.hint("The budget is spent. To carry on, set a higher one, then run `subagent resume --all`.")


def report_command(as_json: Json = False, session: SessionName = None) -> None:
    """Sum up a session: what needs you, and how each run ended.

    In a pipe, it prints Markdown.

    \b
    Examples:
      subagent report --session night
      subagent report >> "$GITHUB_STEP_SUMMARY"
    """
    owner = Session(session)
    report = owner.report()
    if as_json:
        output.emit(report)
    elif sys.stdout.isatty():
        terminal.markdown.print_markdown(markdown(report))
    else:
        output.result(markdown(report))
    if not (report.runs or owner.is_named):
        output.hint(
            "This is the default session, `shell`. For another, give --session NAME; `subagent list` shows them."
        )


def markdown(report: Report) -> str:
    return "\n\n".join(_blocks(report))


def _blocks(report: Report) -> Iterator[str]:
    rows = {row.handle: row for row in report.runs}
    yield f"# Session {_code(report.session)}"
    yield "## Needs a person" if report.needs else "Nothing needs a person."
    for need in report.needs:
        title, _ = NEEDS[need.cause]
        yield f"### {title}: {counted(len(need.runs), 'run')}"
        yield ", ".join(_name(rows[handle]) for handle in need.runs)
        lines = need.message.splitlines()
        long = len(lines) > _MESSAGE_LINES and need.cause != "question"
        yield _block([lines[0], "…", *lines[2 - _MESSAGE_LINES :]] if long else lines)
        yield f"Next: {_code(need.command, in_table=False)}"
    yield "## Totals"
    states = Counter(_shown_state(row).partition(" until")[0] for row in report.runs)
    counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    of_budget = f" of {output.dollars(report.budget)}" if report.budget else ", with no budget"
    yield f"Runs: {counts or 'none'}. Work: {_time(report.seconds)}. Spent: {output.dollars(report.spent)}{of_budget}."
    totals = {noun: sum(getattr(row, f"{noun}s") for row in report.runs) for noun in ("cut", "nudge", "restart")}
    if any(totals.values()):
        yield f"Along the way: {', '.join(counted(count, noun) for noun, count in totals.items() if count)}."
    yield from (_block([warning]) for warning in report.warnings)
    if report.runs:
        yield "## Runs"
        table = [_COLUMNS, ["---"] * len(_COLUMNS), *map(_cells, report.runs)]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in table)


def _cells(row: Row) -> list[str]:
    files = "-" if row.files_changed is None else str(row.files_changed)
    task = row.task if len(row.task) <= 60 else f"{row.task[:59]}…"
    checks = [row.check, row.review and f"review {row.review}"]
    facts = (
        _shown_state(row),
        ", ".join(filter(None, checks)) or "-",
        files,
        row.landed or "-",
        _time(row.seconds),
        output.dollars(row.cost),
    )
    return [_name(row), _code(task), *facts]


def _shown_state(row: Row) -> str:
    if row.state == "queued" and row.paused_until:
        return f"paused until {row.paused_until}"
    return row.outcome if row.outcome and row.state != "failed" else row.state


def _name(row: Row) -> str:
    return _code(row.name or row.handle)


def _time(seconds: float) -> str:
    hours, rest = divmod(seconds, 3600)
    return f"{hours:.0f}h{rest // 60:02.0f}m" if hours else format_duration(seconds)


def _code(text: str, *, in_table: bool = True) -> str:
    """Nothing in a code span is a link or an image. Renderers disagree on an escaped bar, so there is none."""
    text = printable(text).replace("|", "¦" if in_table else "|").strip()
    if "`" in text:
        return f"{_fence(text, 1)} {text} {_fence(text, 1)}"
    return f"`{text}`" if text else "-"


def _block(lines: list[str]) -> str:
    """Indented, no line of it can look like one of ours even as plain text."""
    text = "\n".join(f"  {printable(line.expandtabs(4))}" for line in lines)
    return f"  {_fence(text, 3)}text\n{text}\n  {_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
