"""What a confined program gets of git. Nothing that it can write is ever read by a git outside as its own set-up."""

import fcntl
import glob
import os
import shutil
from contextlib import ExitStack, suppress

from ..core.errors import RunError
from ..store.files import make_folder, read_file, remove_folder, replace_file
from ..workspace.git import Git, root_of
from ..workspace.paths import is_within
from ..workspace.snapshot import submodules
from .view import View

# A repository's other settings may hold a token, in a remote's address or a header.
_FORM = r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sparse.*)|extensions\.objectformat"
_LAYOUT = r"core\.(bare|worktree)|extensions\.(refstorage|worktreeconfig)"
_RESERVED = "reserved-by-subagent"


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


def show_worktree(view: View, git: Git, private: str, held: ExitStack) -> None:
    view.put(private, os.path.realpath(git.own_file("")), writable=True)
    _show_objects(view, git.common_folder())
    for path in (".git", *submodules(git)):
        protect(view, f"{git.folder}/{path}", held)


def show_folder(view: View, git: Git, home: str, config: str, held: ExitStack) -> None:
    """The user's own repository, read-only. `config` is a file of ours that can stand in for its settings."""
    if not (root := root_of(git)) or is_within(home, root):
        return
    git, common = git.at(root), git.common_folder()
    write_once(config, _config(git, f"{_FORM}|{_LAYOUT}"))
    for path in (f"{root}/.git", common):
        view.show(path)
        protect(view, path, held)
    _show_objects(view, common)
    for path in (f"{common}/config", *glob.glob(f"{glob.escape(common)}/modules/*/config")):
        view.put(config, os.path.realpath(path))
    view.hide(f"{common}/git-crypt")
    for path in (*submodules(git), *_run_by(git)):
        protect(view, os.path.join(root, path), held)


def protect_repositories(view: View, folder: str, held: ExitStack) -> None:
    """Those at the top of a writable folder and just below it."""
    for depth in range(3):
        for path in glob.glob(f"{glob.escape(folder)}/{'*/' * depth}.git"):
            if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path):
                protect(view, path, held)


def reserve_dot_git(view: View, folder: str, held: ExitStack) -> None:
    if os.path.islink(path := f"{folder}/.git"):
        raise RunError(f"{path} is a link, which a sandbox cannot keep from being replaced; use --worktree")
    protect(view, path, held)


def disarm(folder: str) -> str | None:
    """git takes any folder with these for a repository, and obeys its `config`. No mount can forbid a mere name."""
    has = [os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "commondir")]
    if not (has[0] and any(has[1:])) or os.path.exists(f"{folder}/.git/HEAD"):
        return None
    os.rename(f"{folder}/HEAD", f"{folder}/{(name := f'HEAD.{os.urandom(3).hex()}')}")
    return f"the sandbox renamed HEAD to {name}, since git would have taken {folder} for a repository"


def _show_objects(view: View, common: str) -> None:
    view.show(f"{common}/objects")
    with suppress(OSError):
        for line in os.fsdecode(read_file(f"{common}/objects/info/alternates")).splitlines():
            if os.path.isdir(f"{(path := os.path.join(common, 'objects', line))}/pack"):
                view.show(path)


def _run_by(git: Git) -> list[str]:
    """The files from which git takes settings, hooks or commands."""
    paths = []
    for origin, entry in _entries(git, "--show-origin", "--list", width=2):
        key, _, value = entry.partition("\n")
        source = os.path.join(git.folder, origin.removeprefix("file:"))
        if key == "core.hookspath":
            paths.append(value)
        elif key.startswith("include") and key.endswith(".path"):
            paths.append(os.path.join(os.path.dirname(source), value))
        elif key == "core.fsmonitor" or key.startswith(("filter.", "diff.", "merge.")):
            words = (word.strip("'\"") for word in value.split())
            paths += [word for word in words if os.path.isfile(os.path.join(git.folder, word))]
    return [path for path in paths if not path.startswith("~")]


def protect(view: View, path: str, held: ExitStack) -> None:
    """One that is missing has an empty folder in its place, for as long as any sandbox needs that."""
    if not view.is_writable(path := os.path.realpath(path)):
        return
    while not os.path.lexists(os.path.dirname(path)):
        path = os.path.dirname(path)
    with suppress(FileExistsError):
        os.mkdir(path)
        os.mkdir(f"{path}/{_RESERVED}")
    if os.path.isdir(f"{path}/{_RESERVED}"):
        descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        held.callback(_release, path, descriptor)
        if not os.path.isdir(f"{path}/{_RESERVED}"):  # Another sandbox has just let go of it.
            protect(view, path, held)
    view.protect(path)


def _release(path: str, descriptor: int) -> None:
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.rmdir(f"{path}/{_RESERVED}")
        os.rmdir(path)
    os.close(descriptor)


def _entries(git: Git, *arguments: str, width: int = 1) -> list[tuple[str, ...]]:
    fields = git("config", "--null", *arguments, ok=(0, 1)).split("\0")[:-1]
    return list(zip(*[iter(fields)] * width, strict=True))


def _config(git: Git, keys: str) -> bytes:
    text = ""
    for (entry,) in _entries(git, "--get-regexp", f"^({keys})$"):
        key, _, value = entry.partition("\n")
        quoted = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        text += f'[{key.partition(".")[0]}]\n{key.partition(".")[2]} = "{quoted or "true"}"\n'
    return os.fsencode(text)
