"""What a child has changed in its worktree."""

import os
from collections.abc import Sequence

from ..core.errors import InputError
from ..core.paths import is_within
from ..core.values import check_text
from ..store.paths import RunFolder
from ..system.caller import Caller
from ..worktrees import lfs
from ..worktrees.runs import open_run
from ..worktrees.trees import changes


def diff(caller: Caller, run: RunFolder, paths: Sequence[str] = (), *, stat: bool) -> bytes:
    tree = open_run(caller, run).tree
    roots = [os.path.realpath(root) for root in (tree.path, tree.git.folder)]
    wanted = [_from_root(caller, check_text(path, "a path"), roots) for path in paths]
    base, files = tree.work().delta
    files = lfs.with_contents(tree.git, files, changes(tree.git, base, files))
    form = ["--stat", "--summary"] if stat else ["--patch", "--binary"]
    return tree.git.run("diff-tree", "-r", "--find-renames", *form, base, files, "--", *wanted).stdout


def _from_root(caller: Caller, written: str, roots: Sequence[str]) -> str:
    """As in git, a path starts from the caller's folder. Outside the repository, it starts from the top of that."""
    here = caller.folder()
    start = here if any(is_within(here, root) for root in roots) else roots[-1]
    path = os.path.normpath(os.path.join(start, caller.expand(written)))
    for form in (path, os.path.realpath(path)):
        for root in roots:
            if is_within(form, root):
                return f"./{os.path.relpath(form, root)}"  # With this, git reads no leading colon as an order.
    raise InputError(f"{written} is outside the repository {roots[-1]}")
