"""The message of the commit that a run's work becomes."""

import os
import re

from ..core import commits
from ..core.history import past_turns
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..system.local_paths import from_the_top, without_local_paths
from .branch import own_messages
from .state import Landed
from .worktree import Work, Worktree

_EXAMPLES = 5


def message_of(tree: Worktree, run: RunFolder | None, work: Work, earlier: Landed | None = None) -> commits.Message:
    """For what is new since it landed `earlier`. A fix changes the message only if a hook has refused that."""
    state = tree.state()
    is_refused = bool(state.message and state.needs_message)
    if not is_refused and (kept := state.message or (None if earlier else state.first_message)):
        return commits.parse(kept)
    committed = []
    if work.head and work.head != state.origin.start:
        known = [work.delta.base, earlier.head if earlier else None, tree.git.commit_of("HEAD")]
        committed = own_messages(tree, work.head, known)
    if not run:
        left = tree.git("log", "-1", "--format=%B", state.result.commit) if state.result else None
        return commits.choose(left, committed, "", f"The work of {tree.handle}")
    journal = Journal(run)
    turns = past_turns(record.event for record in journal.records())
    if is_refused:
        stated = None if committed or not turns else turns[-1].ended.commit_message
        return commits.choose(stated, committed, state.message or "", "")
    turns = [turn for turn in turns if not turn.is_fix and turn.ended.turn > (earlier.turns if earlier else 0)]
    stated = next((turn.ended.commit_message for turn in reversed(turns) if turn.ended.commit_message), None)
    otherwise = journal.refresh().name or f"The work of {tree.handle}"
    message = commits.choose(stated, committed, turns[0].request if turns else "", otherwise)
    text = from_the_top(str(message), [*map(re.escape, (tree.path, tree.git.folder))])
    return commits.parse(
        without_local_paths(text, os.path.realpath(tree.git.env.get("HOME", "/nonexistent")), only_home=True)
    )


def recent_subjects(tree: Worktree) -> list[str]:
    """Examples of the repository's style. Those that children wrote are left out, or their style would take over."""
    others = ("--no-merges", "--invert-grep", f"--grep=^{commits.RUN_TRAILER}:")
    found = tree.git.paths("log", f"-{_EXAMPLES}", "--format=%s", *others, tree.state().origin.commit, "--")
    return [commits.cleaned(subject)[:100] for subject in found]
