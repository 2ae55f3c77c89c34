"""Confining a program."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Literal, NamedTuple

from ..core.errors import RunError
from ..core.paths import is_within
from ..store import placeholders
from ..store.files import entries, make_folder, storing
from ..store.paths import RunFolder
from ..system.git import Git, NoGitError
from ..system.programs import Program
from . import repository
from .engine import ISOLATION
from .environment import CACHE, CERTIFICATES, confined
from .protection import Protection, disarm
from .proxy import LAUNCHER, SOCKET, Proxy
from .refusals import reasons
from .toolchains import Toolchains, show_system
from .view import View


class Policy(NamedTuple):
    """`folder` is the one to work in. If it is a worktree, `checkout` is where that came from."""

    engine: str
    folder: str
    checkout: str | None
    home: str
    secrets: Sequence[str]
    """These are hidden, even within what is allowed."""
    allow_read: Sequence[str]
    allow_write: Sequence[str]
    allow_host: Sequence[str]
    pass_env: Sequence[str]


class WorktreeMounts(NamedTuple):
    """What goes with a worktree. The `git_folder` is mounted over its `.git`."""

    git_folder: str
    objects: Sequence[str]
    readable: Sequence[str]
    writable: Sequence[str]
    submodules: Sequence[str]


class Box:
    """Each program gets a sandbox of its own. They share the folder, and the run's cache and git folder."""

    def __init__(self, policy: Policy, run: RunFolder, git: Git, worktree: Callable[[], WorktreeMounts] | None) -> None:
        self._run, self._worktree, aside = run, worktree, run.path
        self.policy, self.cache = policy, f"{aside}/cache"
        self._aside, self._git = aside, git.at(policy.checkout or policy.folder)
        self._held: dict[str, int] = {}
        self._proxy: Proxy | None = None
        self._view = View([policy.folder, *policy.allow_write], ())
        self._protected: dict[str, int | None] = {}
        """The inode of each path that the tools' sandbox protects."""

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return confined(env, self.policy.pass_env, self.policy.allow_host)

    def confine(self, program: Program, kind: Literal["tools", "command"], needed: Sequence[str] = ()) -> Program:
        """It also sees the folders that are `needed`, and what has been put aside for it."""
        policy, env = self.policy, self.environment(program.environment)
        if os.path.realpath(policy.folder) != policy.folder:
            raise RunError(f"the run's folder {policy.folder} has been replaced by a link")
        with storing(self._aside):
            if not self._proxy:
                self._proxy = Proxy(self._run.proxy_socket, policy.allow_host)
            python = os.path.realpath(sys.executable)
            view = self._view = self._lay_out(program, [python, program.arguments[0]])
        for path in needed:
            view.show(path)
        if kind == "tools":
            self._protected = {path: _inode(path) for path in view.protected()}
        view.put(self._proxy.path, SOCKET)
        arguments = [policy.engine, *ISOLATION, *view.arguments(), "--chdir", program.folder]
        if libraries := env.pop("LD_LIBRARY_PATH", None):  # The engine itself would load what the child has put there.
            arguments += ["--setenv", "LD_LIBRARY_PATH", libraries]
        launcher = [python, "-I", "-S", "-c", LAUNCHER, kind]
        return Program([*arguments, "--", *launcher, *program.arguments], "/", env, program.umask)

    def around(self, folder: str) -> "Box":
        """The same sandbox, with another folder to work in. Ask only one that has confined a program."""
        for path in [each for each in self._held if is_within(each, folder)]:  # The folder has been made anew.
            os.close(self._held.pop(path))
        other = copy(self)
        other.policy = self.policy._replace(folder=folder)
        return other

    def has_lapsed(self) -> bool:
        """Whether the user has replaced something that the tools' sandbox protects. Its mount went with the old one."""
        return any(_inode(path) != inode for path, inode in self._protected.items())

    def may_read(self, path: str) -> bool:
        """Whether a real path is among those of its folder, or those that the user has allowed."""
        return self._chosen().sees(path)

    def incidents(self) -> list[str]:
        """What it has refused or undone since it was last asked."""
        found = self._proxy.refusals() if self._proxy else []
        with suppress(OSError):
            if not self.policy.checkout and (undone := disarm(self.policy.folder)):
                found.append(undone)
        return found

    def reasons(self, output: str) -> list[str]:
        """What in this output may be its doing."""
        return list(reasons(output, self._is_inside))

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])
        placeholders.clear(self._aside)
        if self._proxy:
            self._proxy.close()
        self._proxy = None

    def _is_inside(self, path: str) -> bool:
        return self._view.sees(os.path.realpath(path)) or self._view.is_private(path)

    def _chosen(self, writable: Sequence[str] = ()) -> View:
        policy = self.policy
        view = View([policy.folder, *policy.allow_write, *writable], [policy.checkout] if policy.checkout else [])
        for path in filter(None, [policy.home, policy.checkout]):
            view.empty(path)
        for path in policy.allow_read:
            view.show(path)
        for path in policy.secrets:
            view.hide(path)
        return view

    def _lay_out(self, program: Program, programs: Sequence[str]) -> View:
        worktree = self._worktree() if self._worktree else None
        policy, view, env = self.policy, self._chosen(worktree.writable if worktree else ()), program.environment
        show_system(view)
        toolchains = Toolchains(view, policy.home)
        for each in (env, self._git.env):  # A worktree's scripts may name the checkout's virtual environment.
            toolchains.show_path(each)
        for path in programs:
            toolchains.show_program(path)
        for folder in (program.folder, policy.folder):
            for name in (".venv", "venv"):
                toolchains.show_python_of(f"{folder}/{name}")
        for path in filter(None, map(env.get, CERTIFICATES)):
            if os.path.isabs(path) and not view.is_untrusted(path):
                view.show(path)
        for name in (each for each in entries(self._aside) if each.startswith(("answer", "tools."))):
            view.show(f"{self._aside}/{name}")
        self._show_caches(view, env)
        protection = Protection(view, self._aside, self._held)
        with suppress(NoGitError):
            self._show_git(view, protection, worktree)
        if not policy.checkout:
            protection.add_own_folder(policy.folder)
        for folder in [*policy.allow_write, *([] if policy.checkout else [policy.folder])]:
            protection.add_projects(folder)
            protection.add_programs(folder, env.get("PATH", ""))
        return view

    def _show_caches(self, view: View, env: Mapping[str, str]) -> None:
        """With no host to fetch from, a build gets the packages that the user has fetched.

        Each mount is made in a folder that the sandbox cannot write, where it can have left no link.
        """
        home = self.policy.home
        fetched = {
            "cargo/registry": f"{env.get('CARGO_HOME') or f'{home}/.cargo'}/registry",
            "go/pkg/mod": env.get("GOMODCACHE") or f"{(env.get('GOPATH') or f'{home}/go').split(':')[0]}/pkg/mod",
        }
        for name in ("cache", "cargo", "go"):
            make_folder(own := f"{self.cache}/{name}")
            view.put(own, f"{CACHE}/{name}", writable=True)
        for name, path in fetched.items():
            if not self.policy.allow_host and os.path.isdir(path) and not view.is_untrusted(path):
                view.scratch(f"{CACHE}/{name.partition('/')[0]}")
                view.put(os.path.realpath(path), f"{CACHE}/{name}")

    def _show_git(self, view: View, protection: Protection, worktree: WorktreeMounts | None) -> None:
        policy, aside = self.policy, self._aside
        repository.write_once(f"{aside}/gitconfig", repository.identity(self._git))
        view.put(f"{aside}/gitconfig", f"{CACHE}/gitconfig")
        if worktree:
            view.put(worktree.git_folder, f"{policy.folder}/.git", writable=True)
            for path in worktree.objects:
                repository.show_objects(view, path)
            for path in worktree.readable:
                view.show(path)
            for path in worktree.submodules:
                protection.add(f"{policy.folder}/{path}")
        else:
            protection.add_settings(self._git, policy.home)


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return os.lstat(path).st_ino
    return None
