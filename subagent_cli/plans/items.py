"""`for_each`: finding a task's items, and putting one into its name, prompts, files and claims."""

import json
import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from textwrap import dedent
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.values import check_text
from ..store.files import read_text
from ..system.checkout import unignored
from ..system.claims import Claim, check_patterns
from ..system.git import Git, GitError, root_of

MARK = "{item}"
KEYS = ("for_each", "exclude", "max_items", "squash", "items")
"""The keys of a table that are about its items, and are no options of a run."""
_FILLED = ("prompt", "goal", "files", "only_write", "protect")
_TOLD = ("prompt", "goal", "files")
_COMMANDS = ("check", "setup")
_MOST_GLOBS = 1000
_BULLET = re.compile(r"([-*+•]|\d+[.)])\s+(\[(?P<tick>[ xX])\]\s+)?")
_LIST = re.compile(r"(?i)[^*?\[{]*\.(txt|list|lst|csv|tsv)")
_FORMS = 'should be a glob, a list such as ["a", "b"], { from_file = "items.txt" } or { from_task = "survey" }'


class Item(NamedTuple):
    text: str
    label: str
    """What its run is named after."""


def check_form(written: object) -> object:
    if isinstance(written, list) and all(isinstance(each, str) or type(each) is int for each in written):
        return [*map(str, written)]
    if isinstance(written, dict) and [*written] in (["from_file"], ["from_task"]):
        if all(isinstance(each, str) and each for each in written.values()):
            return written
    elif isinstance(written, str):
        return written
    raise ValueError(_FORMS)


def find_items(
    git: Git, written: str | list[str], base: str | None, earlier: Sequence[str], tasks: Container[str]
) -> list[str]:
    """A list as it is, or what a glob matches in git's folder. An `earlier` item counts even if its file is gone."""
    if not isinstance(written, str):
        if not written:
            raise InputError("for_each: the list is empty")
        return list(dict.fromkeys(check_text(each, "for_each: an item") for each in written))
    pattern = os.path.normpath(check_text(written, "for_each"))
    if _LIST.fullmatch(pattern) and pattern not in earlier:
        raise InputError(
            f"for_each: that would be one task, for the file {written} itself. For a task for each of its lines, "
            f"write {{ from_file = {json.dumps(written)} }}; for the one task, write [{json.dumps(written)}]"
        )
    if os.path.isabs(pattern) or ".." in pattern.split("/"):
        raise InputError(f"for_each: {written!r} leads out of the task's folder; set `cwd`, and start the glob there")
    paths = set(_files(git, base))
    if written.endswith("/"):
        paths = {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
    globs = [each.split("/") for each in alternatives(pattern)]
    if found := sorted(path for path in paths.union(earlier) if any(_matches(path.split("/"), each) for each in globs)):
        return [check_text(path, f"for_each: the name {os.fsencode(path)!r}") for path in found]
    if written in tasks:
        raise InputError(
            f"for_each: for the list that this task answers with, write {{ from_task = {json.dumps(written)} }}"
        )
    where = (
        f"the commit that the tasks start from, in {git.folder}" if base else f"{git.folder} that git does not ignore"
    )
    raise InputError(
        f"for_each: {written!r} matches nothing in {where}. "
        "A glob for folders ends with /, and a list is written as [...]"
    )


def alternatives(pattern: str) -> list[str]:
    """The pattern itself, and each that its `{a,b}` stands for."""
    found = [pattern]
    for each in found:
        if (group := re.search(r"\{([^{}]*,[^{}]*)\}", each)) and len(found) < _MOST_GLOBS:
            found += (each[: group.start()] + word + each[group.end() :] for word in group[1].split(","))
    return found


def lines_of(path: str) -> list[str]:
    """A line for each item, but for blank ones and comments. Or else a Markdown list."""
    if "\0" in (text := dedent(read_text(path).removesuffix("\x1a"))):
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    lines = [line.rstrip() for line in text.splitlines() if line.strip() and not re.match(r"\s*(#+(\s|$)|```)", line)]
    bullets = [each for line in lines if (each := _BULLET.match(line.lstrip()))]
    has_boxes = any(each["tick"] for each in bullets)
    if has_boxes or (bullets and all(_BULLET.match(line) or line[0].isspace() or line[-1] == ":" for line in lines)):
        lines = list(_open_points(re.sub(r"(?m)^([ \t]*)•", r"\1-", text), has_boxes))
    if not lines:
        raise InputError(f"for_each: {path} has no item")
    return list(dict.fromkeys(map(str.strip, lines)))


def _open_points(text: str, has_boxes: bool) -> Iterator[str]:
    """What is under a ticked box is done too. In a list with boxes, a point with none is only a remark."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    def points(node: SyntaxTreeNode) -> Iterator[str]:
        first = next((each.content for each in node.walk() if each.type == "inline"), "")
        if node.type == "list_item" and (point := _BULLET.match(f"- {' '.join(first.splitlines())}")):
            if point["tick"] in ("x", "X"):
                return
            if first and (point["tick"] or not has_boxes):
                yield point.string[point.end() :]
        for child in node.children:
            yield from points(child)

    return points(SyntaxTreeNode(MarkdownIt().parse(text)))


def without(texts: Sequence[str], patterns: Sequence[str], *, are_folders: bool = False) -> list[str]:
    """The items that these gitignore patterns do not exclude."""
    if not patterns:
        return list(texts)
    excluded = Claim(
        "/", check_patterns([each for pattern in patterns for each in alternatives(pattern)], "/", "exclude")
    )
    return [
        text for text in texts if not (excluded.covers(f"/{text}") or (are_folders and excluded.covers(f"/{text}/\n")))
    ]


def doubts(written: object, values: Mapping[str, Any]) -> Iterator[str]:
    """What may be meant, but more likely is not."""
    if not any(MARK in str(values.get(key)) or "SUBAGENT_ITEM" in str(values.get(key)) for key in _TOLD):
        yield f"its prompt has no {MARK}, so every child is given the same task"
    if isinstance(written, list) and any("*" in each for each in written):
        yield "the items of a list are taken as they are written, and not as globs"
    if isinstance(written, str) and not re.search(r"[*?\[{]|/$", written) and not _LIST.fullmatch(written):
        yield f"for_each names one file. For a task for each line, write {{ from_file = {json.dumps(written)} }}"


def check_marks(values: Mapping[str, Any], *, are_from_a_model: bool) -> None:
    """A mark that would not be replaced is a mistake, and a thousand runs would make it. `${item}` is the shell's."""
    for key, value in values.items():
        if are_from_a_model and key in ("files", "protect") and MARK in str(value):
            raise InputError(f"{key}: a model's entry cannot choose that; name {MARK} in the prompt")
        if key not in _FILLED and re.search(r"(?<!\$)\{item\}", str(value)):
            advice = '; write "$SUBAGENT_ITEM"' if key in _COMMANDS else ""
            raise InputError(f"{key}: {MARK} is replaced only in {', '.join(_FILLED)}{advice}")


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
