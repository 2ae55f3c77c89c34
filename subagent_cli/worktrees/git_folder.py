"""Writing a git folder that borrows the user's objects, and has its own copy of everything else."""

import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping

from ..sandbox.repository import SHOWN_SETTINGS
from ..store.files import entries, read_file
from ..system.git import OUR_ADDRESS, Git, config_entry, config_text

START = "subagent: start"
"""In the reflog, this marks where we last put the child's files and its HEAD."""

_LAYOUT = r"core\.(bare|worktree|repositoryformatversion)|include(if)?\..*|extensions\.(?!objectformat|partialclone).*"
# `git gc` there would drop the child's copy of any object that the user has too, and may soon collect.
_OURS = {"extensions.preciousobjects": "true", "gc.auto": "0", "maintenance.auto": "false"}
_OURS |= {"core.bare": "false", "core.logallrefupdates": "true", "lfs.storage": "lfs"}
# `git push` alone reads this key, and stops at a bad value, whatever the remote and the options.
_NO_PUSH = {
    "push.recursesubmodules": "this repository's history holds the user's uncommitted files, so it must not be pushed. "
    "Leave that to the user, and say so in your answer."
}


class Template:
    """What such a folder takes from the user's checkout. `borrowed` is the way to the user's objects."""

    def __init__(self, checkout: Git, git_folder: str, borrowed: str) -> None:
        self._checkout, self._common, self._borrowed = checkout, git_folder, borrowed
        self._own = checkout.own_folder()
        fields = checkout.paths("config", "--list", "--show-scope")
        self._config = [(scope, *config_entry(entry)) for scope, entry in zip(fields[::2], fields[1::2], strict=True)]

    def write(
        self, folder: str, head: str, branch: str | None, refs: Mapping[str, str], *, may_push: bool, confined: bool
    ) -> None:
        """A `confined` child gets none of the user's hooks and keys, and no setting that may hold a token."""
        config = [*self._settings(confined=confined), *_OURS.items(), *({} if may_push else _NO_PUSH).items()]
        version = "1" if "extensions.objectformat" in dict(config) else "0"
        own = {f"refs/heads/{branch}": head} if branch else {}
        direct = {name: value for name, value in {**refs, **own}.items() if not value.startswith("ref: ")}
        files: dict[str, str | bytes] = {
            "config": config_text([("core.repositoryformatversion", version), *config]),
            "HEAD": f"ref: refs/heads/{branch}\n" if branch else f"{head}\n",
            "logs/HEAD": f"{'0' * len(head)} {head} subagent <{OUR_ADDRESS}> {time.time():.0f} +0000\t{START}\n",
            "packed-refs": "".join(f"{value} {name}\n" for name, value in direct.items()),
            **{name: f"{value}\n" for name, value in refs.items() if name not in direct},
            "objects/info/alternates": f"{self._borrowed}\n",
            "info/exclude": b"\n".join(map(read_file, self._exclude_files())),
        }
        for name in ("refs/heads", "objects/pack", "hooks"):
            os.makedirs(f"{folder}/{name}")
        for name, content in files.items():
            os.makedirs(os.path.dirname(path := f"{folder}/{name}"), exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(content))
        copies = {"info/sparse-checkout": self._own, "info/attributes": self._common, "shallow": self._common}
        if not confined:
            hooks = (name for name in entries(f"{self._common}/hooks") if not name.endswith(".sample"))
            copies |= {f"hooks/{name}": self._common for name in hooks} | {"git-crypt": self._own}
        for name, source in copies.items():
            _copy(f"{source}/{name}", f"{folder}/{name}")

    def _settings(self, *, confined: bool) -> Iterator[tuple[str, str]]:
        """The repository's own, and those that the user's global config gives only to that place."""
        everywhere = None
        if not confined and any(key.startswith("includeif.") for _, key, _ in self._config):
            everywhere = set(map(config_entry, self._checkout.at("/").paths("config", "--list")))
        for scope, key, value in self._config:
            if scope == "command" or re.fullmatch(_LAYOUT, key):
                continue
            is_own = scope in ("local", "worktree") or (everywhere is not None and (key, value) not in everywhere)
            if re.fullmatch(rf"{SHOWN_SETTINGS}|filter\.lfs\..*", key) if confined else is_own:
                is_relative = re.fullmatch(r"remote\..*\.(push)?url", key) and value.startswith(("./", "../"))
                yield key, os.path.join(self._checkout.folder, value) if is_relative else value

    def _exclude_files(self) -> list[str]:
        env = self._checkout.env
        usual = f"{env.get('XDG_CONFIG_HOME') or env.get('HOME', '') + '/.config'}/git/ignore"
        named = {key: value for _, key, value in self._config}.get("core.excludesfile", usual)
        paths = (re.sub("^~(?=/)", lambda _: env.get("HOME", ""), named), f"{self._common}/info/exclude")
        return [path for path in paths if os.path.isabs(path) and os.path.isfile(path)]


def _copy(source: str, target: str) -> None:
    """A hook that is a link may look for its helpers beside what it leads to."""
    if os.path.islink(source) and "/hooks/" in source:
        os.symlink(os.path.realpath(source), target)
    elif os.path.isdir(source):
        os.mkdir(target)
        for name in entries(source):
            _copy(f"{source}/{name}", f"{target}/{name}")
    elif os.path.isfile(source):
        shutil.copy(source, target)
