"""Finding role files, and ranking those of one name."""

import difflib
import os
from collections.abc import Iterator, Sequence

from ..core.errors import InputError, SubagentError
from ..core.permissions import BUILT_IN_TOOLS
from ..pi.command import agent_folder
from ..system.caller import Caller
from ..workspace.git import Git, nearest_dot_git, root_of
from .role import Role, read_role

_BUILT_IN = os.path.join(os.path.dirname(__file__), "builtin")
_MOST_FOLDERS = 2000
_PROJECT_FOLDERS = (".claude/agents", ".agents/agents", ".pi/agents")


def load_roles(caller: Caller, cwd: str, role_dirs: Sequence[str]) -> list[Role]:
    """The highest role of each name, broken or switched off as it may be, and every other broken file."""
    ranked: dict[str, Role] = {}
    trusted: dict[str, Role] = {}
    broken = []
    for folder, source in _folders(caller, cwd, role_dirs).items():
        for role in (read_role(path, source, caller) for path in _files(folder, set())):
            key = role.name.lower()
            if lower := ranked.get(key):
                role.replaces = lower.source if lower.source == "built-in" else lower.path
                broken += [lower] if lower.error else []
            if source == "project":
                _confine(role, trusted.get(key), caller)
            else:
                trusted[key] = role
            ranked[key] = role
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


def _folders(caller: Caller, cwd: str, role_dirs: Sequence[str]) -> dict[str, str]:
    """From the lowest rank to the highest, each with its kind."""
    users = [*role_dirs, caller.expand("~/.claude/agents"), f"{agent_folder(caller)}/agents"]
    folders = {_BUILT_IN: "built-in"} | {os.path.realpath(folder): "user" for folder in users}
    for level in _levels(caller, cwd):
        for name in _PROJECT_FOLDERS:
            folders.setdefault(os.path.realpath(f"{level}/{name}"), "project")
    return folders


def _levels(caller: Caller, cwd: str) -> list[str]:
    """From the repository's root down; outside a repository, the folder alone."""
    try:
        root = root_of(Git(cwd, caller.env))
    except SubagentError:
        root = nearest_dot_git(cwd)
    levels = [cwd]
    while root and levels[0].startswith(f"{root.rstrip('/')}/") and levels[0] != root:
        levels.insert(0, os.path.dirname(levels[0]))
    return levels


def _files(folder: str, seen: set[str]) -> Iterator[str]:
    """Links are followed, each folder once. One that leads nowhere is yielded, to be named as broken."""
    if (real := os.path.realpath(folder)) in seen:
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
            yield from _files(path, seen)


def _confine(role: Role, trusted: Role | None, caller: Caller) -> None:
    """A project may be a stranger's. Its role runs no code, and cannot outdo a trusted role of the same name."""
    for key in ("extensions", "setup", "check"):
        if getattr(role, key):
            role.warnings.append(f"{role.path}: `{key}` is ignored, since a project's role may not run code")
            setattr(role, key, None)
    for key, default in (("retry_for", None), ("fallback_model", []), ("can_ask", False)):
        if getattr(role, key) != default:
            role.warnings.append(
                f"{role.path}: `{key}` is ignored, since a project's role may not make a run wait longer or spend more"
            )
            setattr(role, key, default)
    if trusted is None:
        return
    role.error = role.error or trusted.error
    role.enabled &= trusted.enabled
    role.hide_ignored |= trusted.hide_ignored
    role.sandbox |= trusted.sandbox
    if role.extensions is None and trusted.extensions is not None:
        role.extensions = [trusted.locate(each, caller) for each in trusted.extensions]
    role.exclude_extensions += [trusted.locate(each, caller) for each in trusted.exclude_extensions]
    # Pi's defaults include bash, which can do all that its other own tools can.
    most = BUILT_IN_TOOLS if trusted.tools is None else trusted.tools
    if more := [tool for tool in role.tools or () if tool not in most]:
        role.warnings.append(f"{role.path}: dropped tools that the {trusted.source} role lacks: {', '.join(more)}")
    role.tools = trusted.tools if role.tools is None else [tool for tool in role.tools if tool not in more]
    role.deny(trusted.exclude_tools + role.exclude_tools)
