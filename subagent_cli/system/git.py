"""Calls to git that do not depend on the user's hooks, signing, identity or surroundings."""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..core.errors import InputError, RunError

# A caller inside a hook or a rebase has these, and they would send every call to its repository and index.
LOCATING_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
)
SUBMODULE = "160000"

# `core.hooksPath` does not stop the hooks that the config defines. These are all that our commands could set off.
_HOOKS = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")
_SETTINGS = (
    *("core.hooksPath=/dev/null", *(f"hook.{event}.enabled=false" for event in _HOOKS)),
    *("core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false", "submodule.recurse=false"),
    "advice.graftFileDeprecated=false",
    *("log.showSignature=false", "i18n.logOutputEncoding=UTF-8", "i18n.commitEncoding=UTF-8"),
    *("core.filesRefLockTimeout=5000", "core.packedRefsTimeout=5000"),  # The user's `git gc` locks refs for a moment.
    "checkout.workers=8",  # A checkout mostly waits for the disk, so it gains from more workers than there are cores.
)
_SANDBOX_PATIENCE = 120.0
_NO_ROOM = "(?i)no space left on device|dis[ck] quota exceeded|out of diskspace"
OUR_ADDRESS = "subagent@localhost"
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "subagent"), ("EMAIL", OUR_ADDRESS))
}
OLDEST_GIT = (2, 38)  # For `merge-tree --write-tree`.


class GitError(RunError):
    """git refused."""


class FullDiskError(GitError):
    """git could not write."""


class NoGitError(InputError):
    """git is not installed."""


class Git(NamedTuple):
    """git in a folder, with its caller's environment."""

    folder: str
    env: Mapping[str, str]
    git_folder: str | None = None
    """With this, `folder` is the top of the working tree, whatever `.git` or `core.worktree` say."""
    index_file: str | None = None
    objects: Sequence[str] = ()
    """Folders that stand in for the repository's objects. New objects go into the first."""
    settings: Sequence[str] = ()
    sandbox: Sequence[str] = ()
    """The command that confines it."""
    as_user: bool = False
    roots: str | None = None
    """A file of the commits that are to count as having no parent."""
    compared: dict[tuple[str, str], list[str]] | None = None
    """What `diff-tree` has said of two ids, which can never change."""
    trees: dict[str, str] | None = None
    """The tree of each id for which that is known."""

    def at(self, folder: str) -> "Git":
        return Git(folder, self.env)

    def configured(self, *settings: str) -> "Git":
        return self._replace(settings=(*self.settings, *settings))

    def __call__(self, *arguments: str, input: bytes = b"", ok: Collection[int] = (0,)) -> str:
        """What it prints, as file names are decoded, without the last newline."""
        return os.fsdecode(self.run(*arguments, input=input, ok=ok).stdout).removesuffix("\n")

    def run(
        self, *arguments: str, input: bytes = b"", ok: Collection[int] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        settings = (word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting))
        places = [f"--git-dir={self.git_folder}", "--work-tree=."] if self.git_folder else []
        try:
            result = subprocess.run(
                [*self.sandbox, "git", "-C", self.folder, *places, *settings, *arguments],
                env=self._environment(),
                input=input,
                capture_output=True,
                start_new_session=arguments[0] == "update-ref",  # Killed with us, git would leave a ref locked.
                timeout=_SANDBOX_PATIENCE if self.sandbox else None,
            )
        except FileNotFoundError:
            raise NoGitError("git was not found; install it") from None
        except subprocess.TimeoutExpired:
            raise RunError(f"git {arguments[0]} does not answer in the sandbox of {self.folder}") from None
        if result.returncode not in ok:
            words = " ".join(os.fsdecode(result.stderr).split())[-400:]
            if re.search(_NO_ROOM, words):
                raise FullDiskError(f"the disk is full: git {arguments[0]} failed in {self.folder}: {words}")
            raise GitError(f"git {arguments[0]} failed in {self.folder}: {words}")
        return result

    def _environment(self) -> dict[str, str]:
        environment = {name: value for name, value in self.env.items() if name not in LOCATING_VARIABLES}
        environment |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
        if not self.as_user:
            environment |= _IDENTITY
        if self.roots:
            environment["GIT_GRAFT_FILE"] = self.roots
        if self.index_file:
            environment["GIT_INDEX_FILE"] = self.index_file
        if self.objects:
            environment["GIT_OBJECT_DIRECTORY"] = self.objects[0]
            environment["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = os.pathsep.join(map(quoted, self.objects[1:]))
        return environment

    def paths(self, *arguments: str, input: bytes = b"", ok: Collection[int] = (0,)) -> list[str]:
        """What it prints with `-z`."""
        return self(arguments[0], "-z", *arguments[1:], input=input, ok=ok).split("\0")[:-1]

    def commit_of(self, name: str) -> str | None:
        found = self("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1, 128))
        return found or None

    def descends(self, commit: str, ancestor: str) -> bool:
        return not self.run("merge-base", "--is-ancestor", ancestor, commit, ok=(0, 1)).returncode

    def set_refs(self, values: Mapping[str, str | None]) -> None:
        """None deletes one."""
        if values:
            lines = (f"update {name} {value}\n" if value else f"delete {name}\n" for name, value in values.items())
            self("update-ref", "--no-deref", "--stdin", input="".join(lines).encode())

    def own_folder(self) -> str:
        """This working tree's own part of `.git`."""
        return self("rev-parse", "--absolute-git-dir")

    def common_folder(self) -> str:
        return self("rev-parse", "--path-format=absolute", "--git-common-dir")


def quoted(text: str) -> str:
    """The text in quotes, as git reads it in a config file or a list of paths."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def config_text(entries: Iterable[tuple[str, str]]) -> bytes:
    """A config file with these keys and values."""
    text = ""
    for key, value in entries:
        section, _, rest = key.partition(".")
        subsection, dot, name = rest.rpartition(".")
        heading = f"{section} {quoted(subsection)}" if dot else section
        text += f"[{heading}]\n\t{name} = {quoted(value)}\n"
    return os.fsencode(text)


def config_entry(entry: str) -> tuple[str, str]:
    """A key and its value, from what `git config -z` lists. A key that stands alone is true."""
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def config_matching(git: Git, keys: str) -> list[tuple[str, str]]:
    return [*map(config_entry, git.paths("config", "--get-regexp", f"^({keys})$", ok=(0, 1)))]


def submodules(git: Git) -> list[str]:
    """The paths of the submodules in the index."""
    return [entry.partition("\t")[2] for entry in git.paths("ls-files", "--stage") if entry.startswith(SUBMODULE)]


def one_a_line(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\n" for name in names))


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
