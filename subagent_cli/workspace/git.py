"""Calls to git that do not depend on the user's hooks, signing, identity or surroundings."""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..core.errors import InputError, RunError

# A caller inside a hook or a rebase has these, and they would send every call to its repository and index.
LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")

# A checkout mostly waits for the disk, so it gains from more workers than there are cores.
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false"),
    *("checkout.workers=8", "i18n.logOutputEncoding=UTF-8", "i18n.commitEncoding=UTF-8"),
)
OUR_ADDRESS = "subagent@localhost"
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "subagent"), ("EMAIL", OUR_ADDRESS))
}


class GitError(RunError):
    """git refused."""


class NoGitError(InputError):
    """git is not installed."""


class Git(NamedTuple):
    """git in a folder, with its caller's environment. An `index_file` stands in for the repository's own."""

    folder: str
    env: Mapping[str, str]
    index_file: str | None = None
    as_user: bool = False
    guards: Sequence[str] | None = None
    """More settings, for a worktree whose files are a sandboxed child's."""

    def at(self, folder: str) -> "Git":
        return Git(folder, self.env)

    def guarded_at(self, folder: str) -> "Git":
        """A filter runs here, and not there, where its command might find a script of the child's."""
        git, guards = self.at(folder), ["submodule.recurse=false"]
        found = git("config", "--null", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$", ok=(0, 1))
        for key, _, command in (entry.partition("\n") for entry in found.split("\0")[:-1]):
            here = shlex.quote(self.folder).replace("%", "%" if key.endswith(".process") else "%%")
            guards.append(f"{key}={command and f'cd {here} || exit; {command}'}")
        return git._replace(guards=guards)

    def __call__(self, *arguments: str, input: bytes = b"", ok: Collection[int] = (0,)) -> str:
        """What it prints, as file names are decoded, without the last newline."""
        return os.fsdecode(self.run(*arguments, input=input, ok=ok).stdout).removesuffix("\n")

    def run(
        self, *arguments: str, input: bytes = b"", ok: Collection[int] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {name: value for name, value in self.env.items() if name not in LOCATING_VARIABLES}
        environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", **({} if self.as_user else _IDENTITY)}
        environment |= {"GIT_INDEX_FILE": self.index_file} if self.index_file else {}
        settings = (word for setting in (*_SETTINGS, *(self.guards or ())) for word in ("-c", setting))
        command = ["git", "-C", self.folder, *settings, *arguments]
        try:
            # Killed with us, git would leave a ref locked.
            apart = arguments[0] == "update-ref"
            result = subprocess.run(command, env=environment, input=input, capture_output=True, start_new_session=apart)
        except FileNotFoundError:
            raise NoGitError("git was not found; install it") from None
        if result.returncode not in ok:
            words = " ".join(os.fsdecode(result.stderr).split())[-400:]
            raise GitError(f"git {arguments[0]} failed in {self.folder}: {words}")
        return result

    def commit_of(self, name: str) -> str | None:
        return (
            self("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1, 128)) or None
        )

    def descends(self, commit: str, ancestor: str) -> bool:
        return not self.run("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).returncode

    def set_refs(self, values: Mapping[str, str | None]) -> None:
        """None deletes one."""
        if values:
            lines = (f"update {name} {value}\n" if value else f"delete {name}\n" for name, value in values.items())
            self("update-ref", "--no-deref", "--stdin", input="".join(lines).encode())

    def own_file(self, name: str) -> str:
        """A path in this working tree's own part of `.git`."""
        return f"{self('rev-parse', '--absolute-git-dir')}/{name}"

    def common_folder(self) -> str:
        return self("rev-parse", "--path-format=absolute", "--git-common-dir")


def nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def nearest_dot_git(path: str) -> str | None:
    """The nearest folder at or above this that has a `.git`. Without one, there is no need to ask git."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if path == (path := os.path.dirname(path)):
            return None
    return path


def root_of(git: Git) -> str | None:
    """The top of the working tree in which its folder is, or would be. A `.git` may be a mere empty folder."""
    if not (folder := nearest_dot_git(git.folder)):
        return None
    try:
        return git.at(folder)("rev-parse", "--show-toplevel")
    except GitError as error:
        if "not a git repository" in str(error) or "invalid gitfile" in str(error):
            return None
        raise
