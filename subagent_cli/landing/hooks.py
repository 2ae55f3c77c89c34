"""The user's `pre-commit` and `commit-msg` hooks, run for a commit that `land` has made."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ..checks.named import named_paths
from ..store.files import read_file, replace_file, storing
from ..system.git import Git, config_matching
from ..system.programs import Program
from ..worktrees.rewriting import rewrite
from ..worktrees.trees import changes, patched, removals_first, snapshot
from .scratch import Scratch, finished

_EVENTS = ("pre-commit", "commit-msg")
_PRE_COMMIT = ".pre-commit-config.yaml"
_SETTINGS = re.compile(
    r"\.pre-commit-config\.yaml|\.?lefthook.*|\.lintstagedrc.*|lint-staged\.config\..*|\.?commitlint.*|\.gitlint"
    r"|\.gitleaks(\.toml|ignore)|\.secrets\.baseline|\.secretlint.*|\.talismanrc|\.gitallowed"
)
_PACKAGES = {"node_modules": r"\b(npx|npm|pnpm|yarn|node_modules|lint-staged)\b", ".venv": r"\.venv\b"}
_MESSAGE = "COMMIT_EDITMSG"


class Outcome(NamedTuple):
    """With no `failure`, the commit is to have this message, which a hook may have added to."""

    message: str
    failure: str | None = None
    is_about_message: bool = False


class Hooks:
    """They are run from the user's checkout. What they read in the scratch worktree is the user's version too."""

    def __init__(self, checkout: Git) -> None:
        self._git = checkout
        fields = checkout.paths("config", "--show-scope", "--type=path", "--get-all", "core.hooksPath", ok=(0, 1))
        chosen = [path for scope, path in zip(fields[::2], fields[1::2], strict=True) if scope != "command"]
        self._folder = os.path.join(checkout.folder, chosen[-1]) if chosen else f"{checkout.common_folder()}/hooks"
        self._config = config_matching(checkout, r"hook\..*")
        configured = {value for key, value in self._config if key.endswith(".event")}
        self.events = [each for each in _EVENTS if each in configured or os.access(f"{self._folder}/{each}", os.X_OK)]

    def run(self, scratch: Scratch, branch: str, parent: str, tree: str, message: str) -> Outcome:
        """They see the commit as it would be just before `git commit`."""
        users = [each for each in changes(self._git, tree, self._users_tree) if self._is_theirs(each.path)]
        # These tools put aside what is not staged.
        staged = [each for each in users if _PRE_COMMIT in self._texts or _SETTINGS.fullmatch(each.path)]
        with storing(scratch.path):
            scratch.stage(parent, branch, patched(self._git, tree, removals_first(staged)))
            rewrite(scratch.repository.files, users)
            for name, pattern in _PACKAGES.items():
                if not os.path.lexists(f"{scratch.path}/{name}") and re.search(
                    pattern, "\n".join(self._texts.values())
                ):
                    scratch.copy([f"/{name}/"])
            replace_file(
                path := f"{scratch.repository.childs_folder}/{_MESSAGE}", f"{message}\n".encode(), durable=False
            )
        for event in self.events:
            if failure := self._run(scratch, event):
                return Outcome(message, failure, event == "commit-msg")
        with storing(path), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return Outcome(file.read().decode(errors="replace").replace("\0", "").strip() or message)

    def _run(self, scratch: Scratch, event: str) -> str | None:
        settings = [f"core.hooksPath={self._folder}", *(f"{key}={value}" for key, value in self._config)]
        command = [
            "git",
            *(word for each in settings for word in ("-c", each)),
            "hook",
            "run",
            "--ignore-missing",
            event,
        ]
        if event == "commit-msg":
            command += ["--", f".git/{_MESSAGE}"]
        needed = [self._top, *(os.path.realpath(f"{self._folder}/{each}") for each in self.events)]
        changes = scratch.mirror(scratch.path).for_tools(scratch.env)
        # Through the shell, git is found on the PATH that the hooks get.
        program = Program(["/bin/sh", "-c", 'exec "$@"', "sh", *command], scratch.path, {})
        failure = finished(scratch.run("hook", event, program, changes, [*filter(os.path.exists, needed)]))
        return failure and failure.words

    def _is_theirs(self, path: str) -> bool:
        is_beside = f"{self._git.folder}/{path}".startswith(f"{self._top}/") and self._top != self._git.folder
        return bool(is_beside or _SETTINGS.fullmatch(path) or f"{self._git.folder}/{path}" in self._named)

    @property
    def _top(self) -> str:
        """The folder that has all of the hooks. husky's lead from `.husky/_` to `.husky`."""
        return os.path.normpath(self._folder).removesuffix("/_")

    @cached_property
    def _users_tree(self) -> str:
        return snapshot(self._git, skips_trouble=True)

    @cached_property
    def _texts(self) -> dict[str, str]:
        """The hooks and their settings, by name."""
        root = self._git.folder
        files = {f"{folder}/{event}": f"{folder}/{event}" for folder in (self._folder, self._top) for event in _EVENTS}
        files |= {name: f"{root}/{name}" for name in os.listdir(root) if _SETTINGS.fullmatch(name)}
        texts = dict(self._config)
        for name, path in files.items():
            with suppress(OSError):
                texts[name] = read_file(path).decode(errors="replace")
        return texts

    @cached_property
    def _named(self) -> set[str]:
        return {path for text in self._texts.values() for path in _paths_in(text, self._git.folder)}


def _paths_in(script: str, root: str) -> Iterator[str]:
    for line in script.splitlines():
        if not line.lstrip().startswith("#"):
            yield from named_paths(re.sub(r"\$\(git rev-parse --show-toplevel\)|\$\{?\w+\}?(?=/)", ".", line), root)
