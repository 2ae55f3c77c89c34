"""What a confined program gets of git. Nothing that it can write is ever read by a git outside as its own set-up."""

import os
import shutil
from contextlib import suppress

from ..store.files import make_folder, read_file, remove_folder, replace_file
from ..workspace.git import Git, root_of
from ..workspace.paths import is_within
from ..workspace.snapshot import submodules
from .protection import Protection
from .view import View

# A repository's other settings may hold a token, in a remote's address or a header.
_FORM = r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sparse.*)|extensions\.objectformat"
_LAYOUT = r"core\.(bare|worktree)|extensions\.(refstorage|worktreeconfig)"


def identity(git: Git) -> bytes:
    """The user's own configuration, as far as it is shown."""
    return b"[user]\nname = subagent\nemail = subagent@localhost\n" + _config(git, r"user\.(name|email)")


def write_once(path: str, content: bytes) -> None:
    """Another sandbox may have it mounted."""
    if not os.path.exists(path):
        replace_file(path, content)


def make_private(git: Git, folder: str) -> str:
    """A git folder for this worktree alone, which borrows the repository's objects. Returns the refs that it has."""
    remove_folder(draft := f"{folder}.new")
    common = git.common_folder()
    for name in ("objects/info", "refs", "info"):
        make_folder(f"{draft}/{name}")
    branch = git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
    own = [f"refs/{branch.removeprefix('refs/heads/')}/foot"] if branch else []
    refs = git("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes", *own)
    excludes = git("config", "--type=path", "core.excludesFile", ok=(0, 1))
    excludes = excludes or f"{git.env.get('XDG_CONFIG_HOME') or git.env.get('HOME', '') + '/.config'}/git/ignore"
    lists = (path for path in (excludes, f"{common}/info/exclude") if os.path.isabs(path) and os.path.isfile(path))
    files = {
        "HEAD": os.fsencode(f"ref: {branch}\n" if branch else f"{git('rev-parse', 'HEAD')}\n"),
        "config": _config(git, _FORM),
        "packed-refs": os.fsencode(refs + "\n"),
        "objects/info/alternates": os.fsencode(f"{common}/objects\n"),
        "info/exclude": b"\n".join(map(read_file, lists)),
    }
    for name, content in files.items():
        replace_file(f"{draft}/{name}", content, durable=False)
    for name, source in (("index", None), ("info/sparse-checkout", None), ("shallow", f"{common}/shallow")):
        with suppress(FileNotFoundError):
            shutil.copy2(source or git.own_file(name), f"{draft}/{name}")
    remove_folder(folder)
    os.rename(draft, folder)
    return refs


def show_worktree(view: View, git: Git, private: str, protection: Protection) -> None:
    view.put(private, os.path.realpath(git.own_file("")), writable=True)
    _show_objects(view, git.common_folder())
    for path in (".git", *submodules(git)):
        protection.add(f"{git.folder}/{path}")


def show_folder(view: View, git: Git, home: str, config: str, protection: Protection) -> None:
    """The user's own repository, read-only. `config` is a file of ours that can stand in for its settings."""
    if not (root := root_of(git)) or is_within(home, root):
        return
    git, common = git.at(root), git.common_folder()
    write_once(config, _config(git, f"{_FORM}|{_LAYOUT}"))
    write_once(f"{config}-inner", _config(git, _FORM))
    for path in (f"{root}/.git", common):
        view.show(path)
        protection.add(path)
    _show_objects(view, common)
    for folder, folders, files in os.walk(common):
        if "HEAD" in files:  # This is a git folder: the repository's, a submodule's or a worktree's.
            folders[:] = {*folders} & {"modules", "worktrees"}
            for name in {*files} & {"config", "config.worktree", "FETCH_HEAD"}:
                view.put(config if folder == common else f"{config}-inner", f"{folder}/{name}")
            view.hide(f"{folder}/git-crypt")
    for path in submodules(git):
        protection.add(f"{root}/{path}")
    protection.add_settings(git, home)


def _show_objects(view: View, common: str) -> None:
    view.show(f"{common}/objects")
    with suppress(OSError):
        for line in os.fsdecode(read_file(f"{common}/objects/info/alternates")).splitlines():
            if os.path.isdir(f"{(path := os.path.join(common, 'objects', line))}/pack"):
                view.show(path)


def _config(git: Git, keys: str) -> bytes:
    text = ""
    for entry in git("config", "--null", "--get-regexp", f"^({keys})$", ok=(0, 1)).split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        text += f'[{key.partition(".")[0]}]\n{key.partition(".")[2]} = "{quoted or "true"}"\n'
    return os.fsencode(text)
