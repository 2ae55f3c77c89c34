"""`for_each`: finding a task's items, and putting one into its name, prompts, files and claims."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ..core.errors import InputError
from ..core.values import NAME_LIMIT, check_text, digest_of
from ..system.checkout import unignored
from ..system.git import Git, GitError, root_of

MARK = "{item}"
_FILLED = ("prompt", "goal", "files", "only_write", "protect")
_TOLD = ("prompt", "goal", "files")
_COMMANDS = ("check", "setup")
_TASK_KEPT = 24


def check_form(written: object) -> object:
    if not all(isinstance(each, str) for each in (written if isinstance(written, list) else [written])):
        raise ValueError('should be a glob, or a list of texts such as ["a", "b"]')
    return written


def find_items(git: Git, written: str | list[str], base: str | None, earlier: Iterable[str]) -> list[str]:
    """A list as it is, or what a glob matches in git's folder. An `earlier` item counts even if its file is gone."""
    if not isinstance(written, str):
        if not written:
            raise InputError("for_each: the list is empty")
        return list(dict.fromkeys(check_text(each, "for_each: an item") for each in written))
    pattern = os.path.normpath(check_text(written, "for_each"))
    if os.path.isabs(pattern) or ".." in pattern.split("/"):
        raise InputError(f"for_each: {written!r} leads out of the task's folder; set `cwd`, and start the glob there")
    paths = set(_files(git, base))
    if written.endswith("/"):
        paths = {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
    if not (found := sorted(path for path in paths.union(earlier) if _matches(path.split("/"), pattern.split("/")))):
        raise InputError(
            f"for_each: {written!r} matches nothing in {git.folder} that git does not ignore. "
            "A glob for folders ends with /, and a list is written as [...]"
        )
    return [check_text(path, f"for_each: the name {os.fsencode(path)!r}") for path in found]


def doubts(written: str | list[str], values: Mapping[str, Any]) -> Iterator[str]:
    """What may be meant, but more likely is not."""
    if not any(MARK in str(values.get(key)) or "SUBAGENT_ITEM" in str(values.get(key)) for key in _TOLD):
        yield f"its prompt has no {MARK}, so every child is given the same task"
    if not isinstance(written, str) and any("*" in each for each in written):
        yield "the items of a list are taken as they are written, and not as globs"


def check_marks(values: Mapping[str, Any]) -> None:
    """A mark that would not be replaced is a mistake, and a thousand runs would make it. `${item}` is the shell's."""
    for key, value in values.items():
        if key not in _FILLED and re.search(r"(?<!\$)\{item\}", str(value)):
            advice = '; write "$SUBAGENT_ITEM"' if key in _COMMANDS else ""
            raise InputError(f"{key}: {MARK} is replaced only in {', '.join(_FILLED)}{advice}")


def name_for(task: str, item: str) -> str:
    """The end of a path says the most, so that is what a long one keeps."""
    if len(name := f"{task}:{item}") <= NAME_LIMIT and name.isprintable() and name == name.strip():
        return name
    digest = digest_of(name)[:10]
    start, end = f"{task[:_TASK_KEPT]}:", "".join(each if each.isprintable() else "_" for each in f"{item}-{digest}")
    return start + end[len(start) - NAME_LIMIT :]


def with_item(values: Mapping[str, Any], item: str) -> dict[str, Any]:
    """The values that have the mark, with the item in its place."""
    found = {key: [each.replace(MARK, item) for each in values[key]] for key in ("prompt", "files") if key in values}
    found |= {key: [_claim(each, item) for each in values[key]] for key in ("only_write", "protect") if key in values}
    return found | ({"goal": values["goal"].replace(MARK, item)} if "goal" in values else {})


def _claim(pattern: str, item: str) -> str:
    """To git, `[id].ts` would be a glob, and a plain name would match in every folder."""
    literal = re.sub(" $", "[ ]", re.sub(r"[*?\[\]\\]", r"\\\g<0>", item.removeprefix("./")))
    anchored = pattern if os.path.isabs(item) else re.sub(r"^(!?)(?=\{item\})", r"\1/", pattern)
    return anchored.replace(MARK, literal)


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not (parts and glob):
        return not (parts or glob)
    if glob[0] == "**":
        return len(glob) == 1 or any(_matches(parts[skip:], glob[1:]) for skip in range(len(parts)))
    return fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])


def _files(git: Git, base: str | None) -> Iterator[str]:
    """No links, since the file behind one would be worked on twice."""
    if base and root_of(git):
        try:
            entries = git("ls-tree", "-rz", "--end-of-options", base).split("\0")
        except GitError:
            raise InputError(f"base: {base} is not a commit of {git.folder}") from None
        return (entry.partition("\t")[2] for entry in entries if entry.startswith("100"))
    paths = {name: f"{git.folder}/{name}" for name in unignored(git)}
    return (name for name, path in paths.items() if os.path.isfile(path) and not os.path.islink(path))
