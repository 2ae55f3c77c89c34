"""Keeping git folders in step: the user's branches go to the child, and a sandboxed child's HEAD comes out."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from ..store.files import read_file, replace_file
from ..system.git import SUBMODULE, Git, GitError
from .history import half_done
from .repository import PrivateRepository
from .storage import Storage
from .trees import changes


def users_refs(checkout: Git, own_branch: str) -> tuple[dict[str, str], dict[str, str]]:
    """The user's branches, remote-tracking branches and tags; and apart, those that only name another."""
    refs, links = {}, {}
    form = "--format=%(refname) %(objectname) %(symref)"
    for line in filter(None, checkout("for-each-ref", form, "refs/heads", "refs/remotes", "refs/tags").split("\n")):
        name, tip, target = line.split(" ")
        if target:
            links[name] = f"ref: {target}"
        elif name != f"refs/heads/{own_branch}":
            refs[name] = tip
    return refs, links


def tips_of(refs: Mapping[str, str]) -> set[str]:
    """The tips to pin. Tags seldom go, and another run's branch may be one that must not outlast its run."""
    return {tip for name, tip in refs.items() if not name.startswith(("refs/tags/", "refs/heads/subagent/"))}


def show_branches(repository: PrivateRepository, storage: Storage, handle: str, own_branch: str) -> None:
    """Bring the child's copies of the user's refs up to date. One that it has moved or is on stays as it is."""
    now, before = users_refs(storage.git, own_branch)[0], storage.offered(handle).refs
    if now == before or half_done(repository.childs_folder):
        return
    storage.offer(handle, before, tips_of(now))
    git, childs, in_use = repository.childs, {}, set()
    form = "--format=%(refname) %(objectname) %(HEAD)%(worktreepath)"
    for line in filter(None, git("for-each-ref", form).split("\n")):
        name, childs[name], where = line.split(" ", 2)
        if where.strip():
            in_use.add(name)
    changed = {name for name in {*now, *before} if now.get(name) != before.get(name)}
    due = {name: now.get(name) for name in changed - in_use if childs.get(name) == before.get(name)}
    try:
        git.set_refs(due)
    except GitError:  # A branch of the child's is in the way of one, as `a` is of `a/b`.
        for name in sorted(due, key=lambda name: bool(due[name])):
            with suppress(GitError):
                git.set_refs({name: due[name]})
    waiting = {name for name in changed & in_use if name in before and childs.get(name) == before[name]}
    storage.offer(handle, now | {name: before[name] for name in waiting})


def note_head(repository: PrivateRepository, head: str) -> None:
    """Where both git folders of a sandboxed worktree last agreed."""
    if repository.is_sandboxed:
        replace_file(f"{repository.support}/head", head.encode())


def leading(repository: PrivateRepository) -> tuple[Git, str]:
    """The git that knows best what the files stand on, and its folder. It is a person's, if one has moved HEAD."""
    if _persons_head(repository):
        return repository.outside, f"{repository.path}/.git"
    return repository.childs, repository.childs_folder


def bring_in(repository: PrivateRepository, known: Collection[str]) -> None:
    """Have a sandboxed child go on from where a person has put HEAD."""
    if head := _persons_head(repository):
        repository.take(repository.outside, [head], known)
        _follow(repository, repository.childs, head, known)


def bring_out(repository: PrivateRepository, head: str, start: str, known: Collection[str]) -> None:
    """Show a sandboxed child's commits to a person. With a new submodule, their git would enter the child's folder."""
    if not repository.is_sandboxed or head == _noted_head(repository) or _persons_head(repository):
        return
    if not any(each.new_mode == SUBMODULE != each.old_mode for each in changes(repository.files, start, head)):
        _follow(repository, repository.outside, head, known)


def _follow(repository: PrivateRepository, git: Git, head: str, known: Collection[str]) -> None:
    repository.give(git, head, known)
    git("update-ref", "-m", "subagent: follow", "HEAD", head)
    git("read-tree", "--reset", head)
    note_head(repository, head)


def _persons_head(repository: PrivateRepository) -> str | None:
    if not (noted := _noted_head(repository)):
        return None
    return None if (head := repository.outside.commit_of("HEAD")) == noted else head


def _noted_head(repository: PrivateRepository) -> str | None:
    with suppress(FileNotFoundError):
        return os.fsdecode(read_file(f"{repository.support}/head"))
    return None
