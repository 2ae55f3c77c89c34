"""Converting a worktree of format 1 or 2. It was a linked one, whose refs and branch were in the user's repository.

What was stored before is deleted last, so that all of this can be done again after a kill.
"""

import glob
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import RunError
from ..store import upgrade
from ..store.codec import decoded
from ..store.files import entries, make_folder, read_file, remove, remove_folder, replace_file, storing
from ..system.git import Git
from . import branch, sharing
from .scan import files_under
from .state import Origin, WorktreeState
from .storage import Storage
from .supplies import Supplies, write_supplies
from .trees import changes
from .worktree import Work, Worktree

_LINKS = ("gitdir", "commondir", "locked", "config.worktree", "git-crypt", "subagent-copied", "subagent-ready")


def has_refs(storage: Storage, names: Sequence[str]) -> bool:
    return bool(_users(storage)("for-each-ref", "--count=1", *map(upgrade.ref_of, names)))


def state_of(storage: Storage, handle: str) -> WorktreeState | None:
    """A worktree's state, in whichever format it is stored."""
    if storage.has(handle):
        return storage.read(handle)
    git = _users(storage)
    if "start" not in (refs := {name: _read(git, id) for name, id in _refs(storage, handle).items()}):
        return None

    def stored_changes(old: str, new: str) -> list[dict[str, str]]:
        return [change._asdict() for change in changes(git, old, new)]

    fields = upgrade.worktree_state(refs, git.folder, lambda id: _read(git, id), stored_changes)
    return decoded(WorktreeState, fields)


def adopt_snapshot(storage: Storage, name: str, commit: str, snapshot: str) -> None:
    if not storage.read(name) and has_refs(storage, [name]):
        storage.reserve(name)
        storage.write(name, WorktreeState(Origin(commit, snapshot, snapshot), [storage.git.folder]))
        storage.git.set_refs({upgrade.ref_of(name): None})


def adopt(tree: Worktree, run_folder: str | None) -> Work | None:
    """Returns its work, if it has any. `run_folder` may hold the git folder of its sandbox."""
    storage, users = tree.storage, _users(tree.storage)
    refs, linked = _refs(storage, tree.handle), _linked_folder(tree)
    tip = users.commit_of(f"refs/heads/{tree.branch}")
    if not tree.read():
        storage.forget(tree.handle)  # A kill may have left the name reserved.
        if not (state := state_of(storage, tree.handle)):
            return None
        storage.reserve(tree.handle)
        if tree.exists and not state.is_removed:
            aside = [id for name in refs if name.startswith("aside") for id in _tips_aside(users, name, refs[name])]
            with storing(tree.path):
                _give_git_folder(tree, state, tip or state.origin.start, linked, run_folder, aside)
        storage.write(tree.handle, state._replace(branch_tips=[tip] if tip else []))
    if linked:
        remove_folder(linked)
    users.set_refs({f"{upgrade.ref_of(tree.handle)}/{name}": None for name in refs})
    state, work = tree.state(), None
    with suppress(RunError):  # Its folder is gone, or a move is unfinished.
        work = tree.work()
    if work and work.history:
        branch.show_commits(tree, work)
    elif tip == state.origin.start or (tip and tree.exists):
        branch.move(tree, state.origin.commit)
    return work


def _give_git_folder(
    tree: Worktree, state: WorktreeState, tip: str, linked: str | None, run_folder: str | None, aside: Sequence[str]
) -> None:
    repository, outside = tree.repository, f"{tree.path}/.git"
    childs_folder = f"{repository.support}/git-of-format-2"
    make_folder(repository.support)
    if run_folder and os.path.isdir(f"{run_folder}/git"):
        os.rename(f"{run_folder}/git", childs_folder)
    if not os.path.isdir(outside):
        remove(outside)
    refs = tree.offer_refs(state) | {f"refs/heads/aside-{id[:10]}": id for id in aside}
    repository.make_git(tip, tree.branch, refs, state.users_commits, may_push=not state.origin.is_private)
    repository.make_index(state.origin.start)
    if linked:
        links = {linked: _LINKS}
        for folder in dict.fromkeys([outside, repository.childs_folder]):
            shutil.copytree(linked, folder, symlinks=True, dirs_exist_ok=True, ignore=lambda at, _: links.get(at, ()))
    head = repository.outside.commit_of("HEAD") or tip
    if os.path.isdir(childs_folder):
        _keep_childs_folder(tree, childs_folder)
        with suppress(FileNotFoundError):
            head = os.fsdecode(read_file(f"{run_folder}/git-tip"))
    sharing.note_head(repository, head)
    known = {*state.users_commits, *tree.storage.offered(tree.handle).tips, f"{state.origin.commit}^{{tree}}"}
    for git in (repository.outside, repository.childs):
        repository.make_whole(git, known)
    if linked:
        _relink_submodules(tree, linked)
        with suppress(FileNotFoundError):
            copied = os.fsdecode(read_file(f"{linked}/subagent-copied")).split("\0")[:-1]
            # A copy has the time of the user's file for as long as the child leaves it alone.
            signatures = dict.fromkeys(files_under(tree.path, copied), ()) | files_under(tree.git.folder, copied)
            write_supplies(repository.support, Supplies(signatures))


def _keep_childs_folder(tree: Worktree, old: str) -> None:
    """A kill may have left commits in that folder alone. It gets today's settings, and today's way to the objects."""
    new, draft = tree.repository.childs_folder, f"{tree.repository.support}/git.new"
    remove_folder(draft)
    shutil.copytree(old, draft, symlinks=True)
    for name in ("config", "objects/info/alternates"):
        if os.path.realpath(folder := os.path.dirname(f"{draft}/{name}")) == folder:  # The child may have left a link.
            os.replace(f"{new}/{name}", f"{draft}/{name}")
    remove_folder(new)
    os.rename(draft, new)


def _relink_submodules(tree: Worktree, linked: str) -> None:
    """A submodule's folder and its git folder each name the other."""
    for folder, folders, files in os.walk(f"{linked}/modules"):
        if "HEAD" in files:
            folders[:] = {*folders} & {"modules"}
            new, git = folder.replace(linked, f"{tree.path}/.git", 1), tree.git.at("/")
            written = git("config", "-f", f"{folder}/config", "core.worktree", ok=(0, 1))
            path = os.path.normpath(os.path.join(folder, written))
            if os.path.isfile(f"{path}/.git"):
                git("config", "-f", f"{new}/config", "core.worktree", path)
                replace_file(f"{path}/.git", os.fsencode(f"gitdir: {new}\n"))


def _linked_folder(tree: Worktree) -> str | None:
    """Its own part of the user's `.git`. Where a name was taken, git added a number."""
    found = glob.glob(f"{glob.escape(tree.storage.git_folder)}/worktrees/{tree.handle}*")
    return max((each for each in found if "HEAD" in entries(each)), key=os.path.getmtime, default=None)


def _tips_aside(git: Git, name: str, id: str) -> Sequence[str]:
    return _read(git, id).parents if name == "aside" else [id]


def _refs(storage: Storage, handle: str) -> dict[str, str]:
    prefix = f"{upgrade.ref_of(handle)}/"
    lines = _users(storage)("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
    return dict(line.removeprefix(prefix).split() for line in lines)


def _read(git: Git, commit: str) -> upgrade.Ref:
    tree, parents, message = git("log", "-1", "--format=%T%n%P%n%B", commit, "--").split("\n", 2)
    return upgrade.Ref(commit, tree, parents.split(), message)


def _users(storage: Storage) -> Git:
    """The user's git without our objects, which may have no folder yet."""
    return storage.git._replace(objects=())
