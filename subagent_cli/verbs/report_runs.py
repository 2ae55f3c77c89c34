"""The report's rows: what each run says that it did, and what it has in fact changed."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import StorageError, SubagentError, UnknownRunError
from ..core.events import ChangesAccepted, TurnEnded
from ..core.failures import Cause
from ..core.gist import gist
from ..core.history import past_turns
from ..core.settings import Settings
from ..core.state import State
from ..pi.tools import may_review
from ..results.needs import Trouble, trouble_of
from ..results.records import Row
from ..results.types import status_of
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..worktrees import ignored_files, taken
from ..worktrees.opening import located, worktree_of
from ..worktrees.state import WorktreeState
from ..worktrees.trees import changes
from ..worktrees.worktree import Worktree

_FILES_NAMED = 20


class Reported(NamedTuple):
    """A run that is damaged has no settings."""

    row: Row
    troubles: list[Trouble]
    run: RunFolder
    settings: Settings | None
    state: State
    commits: list[str]
    """Those that it has landed with."""


def read_runs(caller: Caller, runs: Sequence[RunFolder], no_money: Cause | None) -> list[Reported]:
    """The oldest comes first."""
    read = filter(None, (_read(run, no_money) for run in runs))
    found = sorted(read, key=lambda each: each.settings.created_at if each.settings else float("inf"))
    _add_changes(caller, found)
    orders = [each.settings.order for each in found if each.settings]
    only_read = {handle for order in orders for handle in order.after} - {
        handle for order in orders for handle in order.build_on
    }
    for each in found:
        each.troubles.extend(_doubts(each, is_for_its_answer=each.run.handle in only_read))
    return found


def _read(run: RunFolder, no_money: Cause | None) -> Reported | None:
    try:
        settings = load_settings(run)
        state, has_worker = (journal := Journal(run)).snapshot()
        said = _gist_of(journal)
    except UnknownRunError:
        return None
    except StorageError as error:
        return Reported(Row(run.handle, None, "", "failed"), [Trouble("damaged", str(error))], run, None, State(), [])
    status = status_of(run, settings, state, has_worker=has_worker)
    outcome = None if state.unfinished else state.last.outcome
    check = "passed" if outcome and state.last.check_passed else None
    if outcome == "check_failed" and state.last.verdict != "fail":
        check = "failed"
    seconds = round(state.seconds + (status.turn_seconds if state.unfinished else 0), 1)
    row = Row(run.handle, state.name, state.task, status.state, outcome, check, seconds=seconds, gist=said)
    row.cost, row.paused_until, row.ignored_files = state.usage.cost, status.paused_until, status.ignored_files
    row.cuts, row.nudges, row.restarts = state.cuts, state.nudges, state.restarts
    row.ended_jobs = list(state.process.ended_jobs)
    if outcome and state.last.verdict:
        row.review = f"{state.last.verdict}ed"
    trouble = (
        Trouble("budget", no_money.message)
        if no_money and (status.state == "queued" or state.is_left_out)
        else trouble_of(status, state, settings)
    )
    return Reported(row, [trouble] if trouble else [], run, settings, state, [])


def _gist_of(journal: Journal) -> str:
    """The answer to a fix says little of the work itself."""
    state = journal.state
    if state.turns == 1 and state.answer_offset is not None:
        ended = journal.event_at(state.answer_offset)
        return gist(ended.text) if isinstance(ended, TurnEnded) else ""
    turns = past_turns(record.event for record in journal.records()) if state.turns else []
    last = max((place for place, turn in enumerate(turns) if not turn.is_fix), default=0)
    return gist(*(turn.ended.text for turn in turns[last:])) if turns else ""


def _add_changes(caller: Caller, found: Sequence[Reported]) -> None:
    by_repository = defaultdict[str, list[tuple[Reported, Worktree, WorktreeState]]](list)
    for each in found:
        with suppress(SubagentError):  # The repository may be gone, or the worktree not made yet.
            if each.settings and each.settings.worktree:
                tree = worktree_of(caller, each.run, located(caller, each.run, each.settings))
                stored = tree.state()
                by_repository[tree.storage.git_folder].append((each, tree, stored))
    with ThreadPoolExecutor(4) as pool:
        for made in by_repository.values():
            with suppress(SubagentError):
                add_one = partial(_add_work, taken.on_branches(made[0][1].git, [state for *_, state in made]))
                list(pool.map(add_one, *zip(*made, strict=True)))


def _add_work(held: set[str], reported: Reported, tree: Worktree, stored: WorktreeState) -> None:
    row, noted = reported.row, reported.state.changed
    if (replacing := stored.replacing) and reported.state.has_ended:
        words, onto = "the branch is as it was, and this run's fix waits", f"--onto={shlex.quote(replacing.onto)}"
        reported.troubles.append(Trouble("half_rebuilt", words, onto, replacing.branch))
    try:
        work = tree.work_given(stored) if stored.packed else tree.work()
        row.files_changed, row.landed = taken.summary(tree, stored, work, held)
        files = noted.files if stored.packed and noted else [each.path for each in changes(tree.git, *work.delta)]
        reported.commits.extend([stored.landed.commit] if stored.landed else [])
        if stored.fetched and not row.files_changed:
            row.landed = "applied"
        row.files = list(files[:_FILES_NAMED])
        if row.state != "busy":
            row.ignored_files = ignored_files.named(ignored_files.unfetched(tree, stored, work))
    except SubagentError as error:
        if not (stored.packed or tree.exists or stored.landed or stored.applied):
            reported.troubles.append(Trouble("gone", str(error), command="subagent logs RUN"))


def _doubts(reported: Reported, *, is_for_its_answer: bool) -> Iterator[Trouble]:
    """What is wrong with work that may well have completed."""
    row, _, run, settings, state, _ = reported
    if row.ignored_files:
        yield Trouble("ignored", listed(row.ignored_files))
    if not (settings and state.has_completed) or state.has_dispute:
        return
    if state.landing and state.landing.has_commit and row.landed == "no":
        words = f"it landed on {state.landing.branch}, but no branch has that commit any more"
        yield Trouble("gone", words, branch=state.landing.branch)
    # A sandboxed child has a worktree even if it is only asked something.
    is_for_code = settings.plan or settings.verification.check or not settings.sandbox
    has_nothing = row.files_changed == 0 and not (
        row.ignored_files or row.landed or state.is_left_out or (state.landing and state.landing.has_commit)
    )
    if has_nothing and is_for_code and not (may_review(settings) or is_for_its_answer):
        yield Trouble("no_changes", "its answer is in its row below")
    if state.changed and state.changed.weakened:
        events = map(Journal(run).event_at, state.proof.accepted_offsets)
        seen = {
            one.path
            for each in events
            if isinstance(each, ChangesAccepted) and each.by == "person"
            for one in each.changes
        }
        if paths := [path for path in state.changed.weakened if path not in seen]:
            yield Trouble("weakened", listed(paths))
