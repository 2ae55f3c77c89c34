"""Finding role files, and ranking those of one name."""

import difflib
import os
from collections.abc import Iterator, Sequence

from ..core.errors import InputError, SubagentError
from ..core.paths import is_within
from ..pi.command import agent_folder
from ..pi.trust import is_trusted
from ..system.caller import Caller
from ..system.git import Git, nearest_dot_git, root_of
from .project import confine, read_untrusted
from .role import Role, read_role

_BUILT_IN = os.path.join(os.path.dirname(__file__), "builtin")
_MOST_FOLDERS = 2000
_PROJECT = (".claude/agents", ".agents/agents", ".pi/agents")


def load_roles(caller: Caller, cwd: str, role_dirs: Sequence[str]) -> list[Role]:
    """The highest role of each name, broken or switched off as it may be, and every other broken file."""
    ranked: dict[str, Role] = {}
    broken = []

    def rank(role: Role) -> None:
        if lower := ranked.get(role.name.lower()):
            role.replaces = lower.source if lower.source == "built-in" else lower.path
            if lower.error:
                broken.append(lower)
        ranked[role.name.lower()] = role

    users = [*role_dirs, caller.expand("~/.claude/agents"), f"{agent_folder(caller)}/agents"]
    own = {_BUILT_IN: "built-in"} | {os.path.realpath(folder): "user" for folder in users}
    for folder, source in own.items():
        for path in _files(folder, set()):
            rank(read_role(path, source, caller))
    users_roles, levels = dict(ranked), _levels(caller, cwd)
    trusted = is_trusted(caller, cwd)
    bounds = None if trusted else [levels[0], *own]
    folders = {os.path.realpath(path): path for path in (f"{level}/{name}" for level in levels for name in _PROJECT)}
    for path in (each for real, folder in folders.items() if real not in own for each in _files(folder, set(), bounds)):
        role = read_untrusted(path, bounds, caller) if bounds else read_role(path, "project", caller)
        confine(role, users_roles.get(role.name.lower()), caller, is_trusted=trusted)
        rank(role)
    return [*(ranked[key] for key in sorted(ranked)), *broken]


def choose_role(name: str, roles: Sequence[Role]) -> Role:
    role = next((role for role in roles if role.name.lower() == name.lower()), None)
    if role is None:
        names = {each.name.lower(): each.name for each in roles if each.enabled}
        nearest = ", ".join(names[key] for key in difflib.get_close_matches(name.lower(), names, cutoff=0))
        raise InputError(f"there is no role {name!r}; the nearest are {nearest}; see `subagent roles`")
    if role.error:
        raise InputError(f"the role {role.name} is broken: {role.error}")
    if not role.enabled:
        raise InputError(f"the role {role.name} is switched off by {role.path}")
    return role


def _levels(caller: Caller, cwd: str) -> list[str]:
    """The folders that may have roles: from the repository's root down, or outside one, the folder alone."""
    try:
        root = root_of(Git(cwd, caller.env))
    except SubagentError:
        root = nearest_dot_git(cwd)
    levels = [cwd]
    while root and levels[0].startswith(f"{root.rstrip('/')}/") and levels[0] != root:
        levels.insert(0, os.path.dirname(levels[0]))
    return levels


def _files(folder: str, seen: set[str], bounds: Sequence[str] | None = None) -> Iterator[str]:
    """Links are followed, each folder once. One that leads nowhere, or out of `bounds`, is yielded to be named."""
    if (real := os.path.realpath(folder)) in seen:
        return
    if bounds and os.path.isdir(real) and not any(is_within(real, each) for each in bounds):
        yield folder
        return
    seen.add(real)
    if len(seen) > _MOST_FOLDERS:
        raise InputError(
            f"{folder} takes the role folders over the limit of {_MOST_FOLDERS}; check it for a stray symbolic link"
        )
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise InputError(f"cannot read the role folder {folder}: {error.strerror}") from None
    for name in names:
        path = f"{folder}/{name}"
        if name.startswith(".") or name.lower() == "readme.md":
            continue
        if name.lower().endswith(".md") or not os.path.exists(path):
            yield path
        elif os.path.isdir(path):
            yield from _files(path, seen, bounds)
