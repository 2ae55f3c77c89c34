"""A child's own repository: making it, telling what is the child's work, and applying, packing or removing that.

A worktree has a git folder of its own, which borrows the user's objects. Before each command of the child's, its copies
of the user's refs are brought up to date. We hash and write its files with the user's git folder, and so with the
user's filters.

All that we know of it is one typed state, in `worktrees/state.py`, which also names every transition. States and our
own git objects are in the user's `.git/subagent`. So they move with the repository, no push sends them, and no `git gc`
deletes them. The user's commits that a worktree needs are pinned under `refs/subagent/pins/`. A commit for the user is
handed over as a pack, with a `.keep` file until its branch has moved. `prune` deletes what no state needs, and all goes
with the last state, except the note of what a landed run's sandbox allowed.

A child's work is found in four steps, by `Worktree.work`:

- `history.py`: Which commits are the child's own: those that no ref of others has, and those that its reflog says it
  made.
- `scan.py`: Its files as a tree, and the files that git cannot see.
- `footing.py`: What those files stand on. As a rule that is the newest commit of others in its history. After a reset
  or a rebase there are several candidates, and each file takes the nearest. If that leaves doubt, `apply` and `land`
  refuse.
- `supplies.py`: What is not its doing. The files are scanned before and after each set-up and check, so what a
  background job writes meanwhile counts as the check's.
"""
