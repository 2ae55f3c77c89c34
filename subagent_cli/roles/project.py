"""What a project's role may do. A project may be a stranger's."""

import os
from collections.abc import Sequence

from ..core.limits import Limits
from ..core.paths import is_within
from ..core.permissions import BUILT_IN_TOOLS
from ..system.caller import Caller
from .role import Role, read_role

_COMMANDS = ("extensions", "setup", "check")
_PATIENCE = ("max_quiet", "retry_for", "fallback_model", "can_ask", "review")
_GUARDS = ("worktree", "check", "schema", "goal", "review", "protect", *Limits._fields)
_TRUST = "if you trust this project, run `/trust` in Pi there"


def read_untrusted(path: str, folders: Sequence[str], caller: Caller) -> Role:
    """The role gives the model no file from outside these folders."""

    def is_inside(file: str) -> bool:
        return any(is_within(os.path.realpath(file), folder) for folder in folders)

    target = os.path.realpath(path)
    if os.path.exists(path) and not (is_inside(path) and target.lower().endswith(".md")):
        error = f"{path}: it is a link to {target}, which is not a role of this project; {_TRUST}"
        return Role(os.path.splitext(os.path.basename(path))[0], "project", path, error=error)
    role = read_role(path, "project", caller)
    if role.schema and not is_inside(role.schema):
        role.error = f"{path}: it names {role.schema}, from outside the project; {_TRUST}"
    for skill in list(role.skills or ()):
        if role.skills and "/" in (file := role.locate(skill, caller)) and not is_inside(file):
            role.skills.remove(skill)
            role.warnings.append(f"{path}: dropped the skill {skill}, from outside the project; {_TRUST}")
    return role


def confine(role: Role, users: Role | None, caller: Caller, *, is_trusted: bool) -> None:
    """It runs no code, and cannot outdo the user's or the built-in role of the same name."""
    _drop(role, _COMMANDS, "run code")
    _drop(role, _PATIENCE, "make a run wait longer or spend more")
    role.max_quiet = None  # `off` reads as 0.
    if any(pattern.startswith("!") for pattern in role.protect):
        _drop(role, ["protect"], "exempt files from protection")
    if users is None:
        return
    _narrow(role, users, caller)
    if not is_trusted:
        _keep_guards(role, users, caller)
    elif lost := [key for key in _GUARDS if getattr(users, key) and not getattr(role, key)]:
        role.warnings.append(f"{role.path} replaces {users.path}, and has none of its {', '.join(lost)}")


def _drop(role: Role, keys: Sequence[str], harm: str) -> None:
    blank = Role(role.name, role.source, role.path)
    for key in (each for each in keys if getattr(role, each)):
        role.warnings.append(f"{role.path}: `{key}` is ignored, since a project's role may not {harm}")
        setattr(role, key, getattr(blank, key))


def _narrow(role: Role, users: Role, caller: Caller) -> None:
    role.error = role.error or users.error
    role.enabled &= users.enabled
    role.hide_ignored |= users.hide_ignored
    role.sandbox |= users.sandbox
    role.ask = list(dict.fromkeys([*users.ask, *role.ask]))
    if role.extensions is None and users.extensions is not None:
        role.extensions = [users.locate(each, caller) for each in users.extensions]
    role.exclude_extensions += [users.locate(each, caller) for each in users.exclude_extensions]
    # Pi's defaults include bash, which can do all that its other own tools can.
    most = BUILT_IN_TOOLS if users.tools is None else users.tools
    if more := [tool for tool in role.tools or () if tool not in most]:
        role.warnings.append(f"{role.path}: dropped tools that the {users.source} role lacks: {', '.join(more)}")
    role.tools = users.tools if role.tools is None else [tool for tool in role.tools if tool not in more]
    role.deny(users.exclude_tools + role.exclude_tools)


def _keep_guards(role: Role, users: Role, caller: Caller) -> None:
    """It has its own words, and whatever else the user's role leaves open."""
    for key in Limits._fields:
        setattr(role, key, min(filter(None, [getattr(role, key), getattr(users, key)]), default=None))
    for key in ("worktree", "setup", "check", "schema", "goal", "model", "thinking", *_PATIENCE):
        if getattr(users, key):
            setattr(role, key, getattr(users, key))
    role.protect = [*users.protect, *role.protect]
    role.retry_for, role.max_quiet = users.retry_for, users.max_quiet
    if users.source != "built-in":
        role.fork, role.max_fixes = users.fork, users.max_fixes
    if users.skills is not None:
        role.skills = [users.locate(each, caller) for each in users.skills]
