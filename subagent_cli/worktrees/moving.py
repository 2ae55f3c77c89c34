"""Bringing a worktree up to a branch, for `land --fix`."""

import os

from ..core.calls import listed
from ..pi.handshake import SENT_BACK_REF
from . import sharing
from .merging import merge
from .state import Delta, Move, WorktreeState
from .supplies import disown
from .taken import landed_in
from .trees import ABSENT, changed_paths, commit, patched, rewound
from .worktree import Work, Worktree


def move(tree: Worktree, due: Move) -> None:
    """Carry out the move that is recorded. It may be run again after a kill, and keeps what has been written since."""
    git, state = tree.git, tree.state()
    work = tree.work_given(state)
    files = merge(git, due.before, due.after, rewound(git, work.delta.tree, due.before, due.after)).tree
    sent_back = commit(git, files, due.onto, message="The work that was sent back")
    if not state.packed:
        repository = tree.repository
        differing = changed_paths(git, work.delta.tree, files)
        if any(os.path.basename(path) == ".gitignore" for path in differing):
            disown(repository.support, work.ignored)
        # What a set-up has changed stays, unless the branch has another version.
        changed = (each.change for each in state.by_products if each.change.old_mode != ABSENT and not each.was_work)
        kept = [each for each in changed if each.path in work.supplied and each.path not in differing]
        repository.lay_out(due.onto, patched(git, work.delta.tree, kept), patched(git, files, kept), staged=False)
        repository.start_anew(due.onto, tree.branch, {due.commit})
        repository.give(repository.childs, sent_back, {due.commit})
        repository.childs.set_refs({SENT_BACK_REF: sent_back})
        sharing.note_head(repository, due.onto)
    count = len(changed_paths(git, due.onto, files))
    tree.storage.change(tree.handle, WorktreeState.arrive, Delta(due.onto, files), count, work.head, sent_back)


def lacking(tree: Worktree, work: Work, target: str, files: str) -> str | None:
    """Why the work cannot go onto these files, which stand on the commit `target`: they lack what it stands on."""
    git, state = tree.git, tree.state()
    if state.first_commit:
        needed = state.origin.commit
        earlier = Delta(git("merge-base", state.first_commit, needed, ok=(0, 1)) or state.first_commit, needed)
    else:
        merged_back = landed_in(git, tree.handle, state, work.delta.base)
        if not merged_back or landed_in(git, tree.handle, state, target):
            return None
        needed, earlier = merged_back.commit, merged_back.work
    merged = merge(git, earlier.base, files, earlier.tree)
    if not (paths := sorted(changed_paths(git, files, merged.tree) - {*merged.conflicts})):
        return None
    return (
        f"{tree.handle} now stands on the commit {needed[:10]}, and needs that commit's changes to: {listed(paths)}\n"
        "Merge that commit first."
    )
