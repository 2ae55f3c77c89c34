"""The description of a pull request for a plan's branch. It is for other people, so it holds no local path."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..core import commits
from ..core.calls import counted, listed, one_line
from ..core.errors import InputError
from ..core.events import Landed
from ..core.gist import admissions, sentences
from ..core.history import PastTurn, past_turns, this_attempt
from ..pi.tools import is_review
from ..results.markdown import code, prose
from ..results.needs import NEEDS
from ..results.records import Branch, Report, Row
from ..session.plans import runs_of
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.plans import StoredPlan, Verdicts, plans_of
from ..store.roster import roster_of
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.git import Git
from ..system.local_paths import from_the_top, without_local_paths
from .report import report
from .report_branch import Commit, commits_of

_LONGEST = 60_000  # GitHub takes 65,536 characters.
_LONGEST_TEXT, _MOST_NAMED = 600, 8
_FOR_REVIEWERS = ("weakened", "warning", "ignored")


def pull_request(caller: Caller, session: SessionFolder) -> str:
    summary = report(caller, session)
    plan = _plan_of(caller, session, summary)
    branch = next((each for each in summary.branches if each.name == plan.branch), None)
    rows, git = {row.handle: row for row in summary.runs}, Git(plan.root, caller.env)
    if not (found := commits_of(git, plan)):
        raise InputError(f"{plan.branch} has no commit to describe; `subagent report` says why")
    own = {run.handle for run, _ in runs_of(caller.home, plan).values()} if branch else rows.keys()
    text = _Text(caller, plan, session, found)
    missing = list(text.missing(summary, [row for row in summary.runs if row.handle in own], found))
    ending = ["## Missing", "\n".join(missing) or "Nothing: every task's work is on this branch."]
    sections, room = list[str](), _LONGEST - len("".join(ending)[: _LONGEST // 2])
    for commit in found:
        if (room := room - len(section := text.section(commit, rows, summary))) < 0:
            sections.append(f"There is no room here for the other {counted(len(found) - len(sections), 'commit')}.")
            break
        sections.append(section)
    return "\n\n".join([text.opening(branch, len(found)), "## Commits", *sections, *ending])[: _LONGEST + 5000]


def _plan_of(caller: Caller, session: SessionFolder, summary: Report) -> StoredPlan:
    """Where `land` has made the branch, and no plan, it is the one on which the last run landed."""
    if summary.branches:
        return next(plan for plan in plans_of(session) if plan.branch)
    for row in reversed(summary.runs):
        if row.landed == "landed" and (landing := Journal(run := session.run(row.handle)).refresh().landing):
            worktree = load_settings(run).in_worktree
            plan = StoredPlan(summary.session, "", "", "", worktree.repository, "", 0.0)
            return plan._replace(branch=landing.branch, start=worktree.repository_branch or "HEAD")
    raise InputError(f"no run of the session {summary.session} has landed on a branch, so there is nothing to describe")


class _Text:
    def __init__(self, caller: Caller, plan: StoredPlan, session: SessionFolder, found: Sequence[Commit]) -> None:
        self._plan, self._session = plan, session
        state, self._home = (os.path.realpath(path) for path in (caller.home.path, caller.expand("~")))
        self._roots = [rf"{re.escape(state)}/(worktrees/\w+|trials/[\w-]+/worktree)", re.escape(plan.root)]
        self._commits_so_far, self._commits = (
            Counter[str](),
            Counter(each for commit in found for each in commit.handles),
        )

    def opening(self, branch: Branch | None, count: int) -> str:
        if not branch:
            return f"{counted(count, 'commit')}, written by coding agents."
        tasks = f"{branch.landed} of {counted(branch.tasks, 'task')}"
        words = f"{counted(count, 'commit')}, with the work of {tasks} given to coding agents."
        if not branch.check:
            return words
        results = {
            "passed": "passes on the last commit",
            "failed": "**fails** on the last commit",
            None: "has not been run on the last commit",
        }
        before = " It failed before the first." if branch.failed_at_start else ""
        return f"{words} {self._code(branch.check)} {results[branch.check_result]}.{before}"

    def section(self, commit: Commit, rows: Mapping[str, Row], summary: Report) -> str:
        message, own = commits.parse(commit.message), [rows[handle] for handle in commit.handles if handle in rows]
        lines = (
            [*self._about(own, message), *self._evidence(commit, own)] if own else [("Done", self._prose(message.body))]
        )
        if not commit.handles:
            lines.append(("Evidence", "none; no task made this commit."))
        for need in (
            each for each in summary.needs if each.cause in _FOR_REVIEWERS and {*each.runs} & {*commit.handles}
        ):
            lines.append(("Note", self._cause(need.cause, need.message)))
        items = "".join(f"\n- **{label}:** {words}" for label, words in lines if words)
        return f"### {commit.id[:7]} {self._prose(message.subject)}\n{items}".rstrip()

    def missing(self, summary: Report, rows: Sequence[Row], found: Sequence[Commit]) -> Iterator[str]:
        held, told = {handle for commit in found for handle in commit.handles}, set[str]()
        by_handle = {row.handle: row for row in rows}
        for need in (each for each in summary.needs if each.cause not in _FOR_REVIEWERS):
            own = [by_handle[handle] for handle in need.runs if handle in by_handle and handle not in told]
            told.update(need.runs)
            if own:
                part = "Later work of " if held.issuperset(need.runs) else ""
                task = f" ({self._prose(own[0].task)})" if len(own) == 1 else ""
                yield f"- {part}{self._names(own)}{task}: {self._cause(need.cause, need.message)}"
            elif need.cause in ("gone", "unstarted", "too_many") and not need.runs:
                yield f"- {self._cause(need.cause, need.message)}"
        if rest := [row for row in rows if row.handle not in told and (row.outcome is None or row.landed == "no")]:
            yield f"- {self._names(rest)}: not finished, or not landed yet."

    def _about(self, rows: Sequence[Row], message: commits.Message) -> Iterator[tuple[str, str]]:
        turns = [*map(self._turns_in, rows)]
        asked = [turn for turn in turns[0] if not turn.is_fix]
        requests = dict.fromkeys(commits.without_attachments(turn.request) for turn in asked)
        yield (
            "Task" if len(rows) == 1 else f"Task, the first of {len(rows)}",
            self._prose(" Then: ".join(filter(None, requests))),
        )
        answers = [turn.ended.text for each in turns for turn in each if turn.ended.outcome == "completed"]
        doubts = dict.fromkeys(each for answer in answers for each in admissions(answer))
        said = (each for each in sentences(asked[-1].ended.text if asked else "") if not admissions(each))
        is_own = message.body and " ".join(message.body.split()) not in " ".join(" ".join(requests).split())
        yield "Done", self._prose(message.body if is_own else " ".join(said))
        yield "The agent says", self._prose(" ".join(doubts))
        files = list(dict.fromkeys(path for row in rows for path in row.files))
        yield "Files", listed([*map(self._code, files)], _MOST_NAMED)

    def _evidence(self, commit: Commit, rows: Sequence[Row]) -> Iterator[tuple[str, str]]:
        plan, parts = self._plan, []
        checks = dict.fromkeys(
            load_settings(self._run(row)).verification.check for row in rows if row.check == "passed"
        )
        failure = Verdicts(self._session, plan.check).failure(commit.tree) if plan.check else None
        if plan.check and failure is not None:
            checks.pop(plan.check, None)
            parts.append(
                f"{self._code(plan.check)} {'failed, as it did before' if failure else 'passed on this commit'}"
            )
        parts += (f"{self._code(check)} passed on the task's own work" for check in checks if check)
        reviews = {row.review for row in rows} | set(self._reviews_by_tasks(rows))
        models = dict.fromkeys(Journal(self._run(row)).refresh().last.model for row in rows)
        parts = [
            *(parts or ["no check has passed"]),
            "an agent's review passed" if "passed" in reviews else "no review",
        ]
        yield "Evidence", "; ".join([*parts, *(f"written by {self._code(model)}" for model in models if model)]) + "."

    def _reviews_by_tasks(self, rows: Sequence[Row]) -> Iterator[str]:
        """Work lands only once the tasks that review it have completed."""
        for run, settings in roster_of(self._session.home).naming(rows[0].handle):
            order = settings.order
            if (
                rows[0].handle in order.lineage
                and order.merges
                and is_review(settings)
                and settings.verification.check
                and Journal(run).refresh().has_completed
            ):
                yield "passed"

    def _cause(self, cause: str, message: str) -> str:
        title, first = NEEDS[cause][0], message.partition("\n")[0].rstrip(":.")
        if cause == "check_failed":  # The message says what has failed.
            return f"{self._prose(first)}."
        return f"{title.lower()}." if cause == "no_changes" else f"{title.lower()}: {self._prose(first)}."

    def _names(self, rows: Sequence[Row]) -> str:
        return listed([self._code(row.name or row.handle) for row in rows], _MOST_NAMED)

    def _run(self, row: Row) -> RunFolder:
        return self._session.run(row.handle)

    def _prose(self, text: str) -> str:
        return prose(one_line(self._without_paths(text), _LONGEST_TEXT))

    def _code(self, text: str) -> str:
        return code(self._without_paths(text), in_table=False)

    def _without_paths(self, text: str) -> str:
        return without_local_paths(from_the_top(text[: 10 * _LONGEST_TEXT], self._roots), self._home)

    def _turns_in(self, row: Row) -> list[PastTurn]:
        """Those that have gone into its next commit. Where that cannot be told, as after a rebuild, it is all."""
        events = this_attempt(record.event for record in Journal(self._run(row)).records())
        turns, place = past_turns(events), self._commits_so_far[row.handle]
        ends = [
            len(past_turns(events[:at]))
            for at, each in enumerate(events)
            if isinstance(each, Landed) and each.has_commit
        ]
        self._commits_so_far[row.handle] += 1
        return turns[[0, *ends][place] : ends[place]] if len(ends) == self._commits[row.handle] > 1 else turns
