"""The options of a sandbox, and who may widen one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.limits import flag
from ..core.paths import is_within
from ..core.permissions import BUILT_IN_TOOLS
from ..core.settings import Sandbox, Settings
from ..sandbox.hosts import check_rule
from ..sandbox.policies import with_engine
from ..sandbox.protection import guarded_around
from ..system.caller import Caller, FilePath
from ..system.checkout import ignored
from ..system.git import Git, NoGitError, root_of
from .config import Config, config_path, load_config, why_always

if TYPE_CHECKING:
    from ..roles.role import Role

_ALLOWANCES = ("allow_read", "allow_write", "allow_host")


def confine(
    caller: Caller, config: Config, settings: Settings, flags: Mapping[str, Any], role: "Role | None", plan: str | None
) -> tuple[Settings, list[str]]:
    """The settings of a run that is to be sandboxed, and what to warn of. `plan` is the file that `flags` are from."""
    if config.always and caller.is_model:
        check_own(caller, _paths_given(settings, flags), _widening(caller, config, flags))
    elif config.always and plan:
        _check_plan(caller, plan, _paths_given(settings, flags), _widening(caller, config, flags))
    with suppress(NoGitError):
        if not settings.repository and (guarded := guarded_around(Git(settings.cwd, caller.env))):
            raise InputError(
                f"a sandboxed child cannot work in {guarded}, since git or an agent runs what is written there"
            )
    if "powershell" in (settings.access.tools or ()):
        raise InputError("a sandbox has no powershell tool; use bash")
    warnings = []
    if config.always and flags.get("sandbox") is False:
        warnings.append(f"{why_always(caller)}, so the child is sandboxed anyway")
    if role and role.source == "project":
        if role.schema and "schema" not in flags:
            _check_schema(caller, role.schema, role.path, settings.cwd)
        settings, dropped = _without_outside(settings, flags)
        warnings += [
            f"{role.path}: a project's role cannot widen a sandbox, so the child gets no {each}" for each in dropped
        ]
    read, write = ([_path(caller, name, each) for each in flags.get(name, ())] for name in _ALLOWANCES[:2])
    read, write = [*read, *map(os.path.realpath, read)], [*map(os.path.realpath, write)]
    settings = settings._replace(
        family=settings.family._replace(depth=1),
        sandbox=Sandbox(allow_read=read, allow_write=write, allow_host=flags.get("allow_host", ())),
    )
    return with_allowances(caller, config, settings), warnings


def with_allowances(caller: Caller, config: Config, settings: Settings) -> Settings:
    """The config's, and then its own."""
    own = settings.in_sandbox
    sandbox = Sandbox(
        allow_read=list(dict.fromkeys([*config.allow_read, *own.allow_read])),
        allow_write=list(dict.fromkeys([*config.allow_write, *own.allow_write])),
        allow_host=[check_rule(each) for each in dict.fromkeys([*config.allow_host, *own.allow_host])],
        pass_env=config.pass_env,
    )
    return with_engine(caller, settings._replace(sandbox=sandbox))


def _path(caller: Caller, option: str, written: str) -> str:
    if not (written and os.path.exists(path := caller.locate(written))):
        raise InputError(f"{flag(option)} {written!r} does not exist")
    return path


def _widening(caller: Caller, config: Config, flags: Mapping[str, Any]) -> list[str]:
    """The options that give more than the config does."""
    more = []
    for name in _ALLOWANCES:
        given = [each if name == "allow_host" else caller.locate(each) for each in flags.get(name, ())]
        if not set(given).issubset(getattr(config, name)):
            more.append(flag(name))
    more += [option for name, option in (("copy", "--copy"), ("extensions", "--extension")) if flags.get(name)]
    return more + [f"the tool {tool}" for tool in flags.get("tools", ()) if tool not in BUILT_IN_TOOLS]


def _paths_given(settings: Settings, flags: Mapping[str, Any]) -> list[FilePath]:
    schema = [flags["schema"]] if isinstance(flags.get("schema"), str | os.PathLike) else []
    return [settings.cwd, *flags.get("files", ()), *schema]


def check_own(caller: Caller, given: Sequence[FilePath], more: Sequence[str] = ()) -> None:
    """Under `always`, a model gives a child only what is in its own folder, and nothing `more`."""
    if more := [*more, *_out_of_bounds(caller, given, [caller.folder()], "the model's own folder")]:
        raise InputError(f"{why_always(caller)}, so a model cannot give a child {'; '.join(more)}. Ask the person.")


def check_attached(caller: Caller, files: Sequence[FilePath]) -> None:
    """For the files that a model sends with a message."""
    if load_config(caller).always:
        check_own(caller, files)


def check_plans_paths(caller: Caller, plan: str, given: Sequence[FilePath]) -> None:
    if caller.is_model:
        check_own(caller, given)
    else:
        _check_plan(caller, plan, given, ())


def _check_plan(caller: Caller, plan: str, given: Sequence[FilePath], more: Sequence[str]) -> None:
    """A child may have written the plan. It could not have in the home folder, and so one there may name all of it."""
    folders = [os.path.dirname(plan)]
    if not is_within(os.path.realpath(caller.expand("~")), caller.folder()):
        folders.append(caller.folder())
    if more := [*more, *_out_of_bounds(caller, given, folders, "the plan's folder and yours")]:
        raise InputError(
            f"{why_always(caller)}, so a plan cannot give a child {'; '.join(more)}. "
            f"Allow that in {config_path(caller)}, or use `subagent spawn`."
        )


def _out_of_bounds(caller: Caller, given: Sequence[FilePath], folders: Sequence[str], bounds: str) -> Iterator[str]:
    for path in (os.path.realpath(caller.locate(each)) for each in given):
        if not any(is_within(path, folder) for folder in folders):
            yield f"{path}, which is outside {bounds}"
        elif path != caller.folder() and _is_kept_from_worktrees(caller, path):
            yield f"{path}, which git ignores"


def _is_kept_from_worktrees(caller: Caller, path: str) -> bool:
    root = root_of(Git(caller.folder(), caller.env))
    if not (root and is_within(path, root)) or is_within(os.path.realpath(caller.expand("~")), root):
        return False
    return ".git" in os.path.relpath(path, root).split("/") or bool(ignored([path], Git(root, caller.env)))


def _check_schema(caller: Caller, schema: str, role: str, cwd: str) -> None:
    if not is_within(os.path.realpath(schema), root_of(Git(cwd, caller.env)) or cwd):
        raise InputError(f"{role}: a project's role cannot bring {schema} into a sandbox, from outside the project")


def _without_outside(settings: Settings, flags: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Pi would run such a tool, or read such a skill, outside."""
    access, resources = settings.access, settings.resources
    tools = [tool for tool in access.tools or () if tool not in BUILT_IN_TOOLS and "tools" not in flags]
    skills = [skill for skill in resources.skills or () if "/" in skill]
    access = access._replace(tools=access.tools and [each for each in access.tools if each not in tools])
    resources = resources._replace(
        skills=resources.skills and [each for each in resources.skills if each not in skills]
    )
    kept = settings._replace(access=access, resources=resources)
    return kept, [*(f"tool {tool}" for tool in tools), *(f"skill {skill}" for skill in skills)]
