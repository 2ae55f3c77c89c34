"""What a child may give a child of its own: at most its tools and limits, and at least its guards."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from ..core.errors import InputError, RunError
from ..core.limits import flag
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import Settings, load_settings
from ..supervision.family import is_over
from ..system.caller import Caller
from ..workspace.claims import Claim
from ..workspace.paths import is_within, moved
from .options import OPTIONS


def spawning_run(caller: Caller, home: Home, depth: int) -> RunFolder | None:
    """The run that is to be the parent, if the caller is a child."""
    if not caller.is_child:
        return None
    if not (run := caller.own_run(home)) or min(load_settings(run).depth, depth) < 2:
        raise InputError("a subagent cannot spawn subagents here; do this part of the task yourself")
    return run


def limits_within(run: RunFolder, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """The limits that are wanted, and for the others, what this run has left."""
    parent, usage = load_settings(run), Journal(run).refresh().usage
    parent = parent._replace(
        max_cost=parent.max_cost and max(0.0, parent.max_cost - usage.cost),
        max_total_tokens=parent.max_total_tokens and max(0, parent.max_total_tokens - usage.total_tokens),
    )
    limits: dict[str, Any] = {}
    for name in (name for name, option in OPTIONS.items() if option.nested == "at_most"):
        most, asked = getattr(parent, name), wanted.get(name)
        if most is not None and asked is not None and asked > most:
            raise InputError(f"a subagent cannot give its child a higher limit than its own: {flag(name)} {most:g}")
        limits[name] = most if asked is None else asked
    return limits


def within(run: RunFolder, child: Settings) -> Settings:
    parent = load_settings(run)
    if is_over(run):
        raise RunError(f"{run.handle} is stopped")
    if child.session != parent.session:
        raise InputError("a subagent's children stay in its session; leave out --session")
    if run.handle in child.after:
        raise InputError(f"a subagent's child cannot wait for its own parent, {run.handle}")
    _refuse("tools", [tool for tool in child.tools or () if not _has_tool(parent, tool)])
    _refuse("extensions", [each for each in child.extensions if each not in parent.extensions])
    _refuse("paths", _unclaimed(parent, child))
    if parent.trusted_as and is_within(child.cwd, parent.cwd):
        child = child._replace(trusted_as=moved(child.cwd, parent.cwd, parent.trusted_as))
    return child._replace(
        parent=run.handle,
        depth=parent.depth - 1,
        tools=parent.tools if child.tools is None else child.tools,
        tools_optional=parent.tools_optional if child.tools is None else child.tools_optional,
        exclude_tools=[*parent.exclude_tools, *child.exclude_tools],
        hide_ignored=parent.hide_ignored or child.hide_ignored,
        parent_claims=parent.claims,
        parent_mandatory=parent.all_mandatory,
        exclude_extensions=[*parent.all_excluded, *child.exclude_extensions],
        parallel_override=parent.parallel_override or parent.parallel,
        notify=False,  # Its answers are for the child that spawned it.
        **_by_the_table(parent._replace(ask=[*parent.ask, *parent.config_ask]), child),
        **limits_within(run, child._asdict()),
    )


def _by_the_table(parent: Settings, child: Settings) -> dict[str, Any]:
    values = {}
    for name, option in OPTIONS.items():
        if option.nested == "parent":
            values[name] = getattr(parent, name)
        elif option.nested == "either":
            values[name] = getattr(parent, name) or getattr(child, name)
        elif option.nested == "both":
            values[name] = [*getattr(parent, name), *getattr(child, name)]
    return values


def _has_tool(parent: Settings, tool: str) -> bool:
    if any(fnmatchcase(tool, denied) for denied in parent.exclude_tools):
        return False
    return parent.tools is None or tool in parent.tools or (tool == "git_read" and "bash" in parent.tools)


def _unclaimed(parent: Settings, child: Settings) -> list[str]:
    wanted = Claim(child.cwd, child.only_write).examples() if parent.claims else []
    return [path for path in wanted if not all(Claim(*claim).covers(path) for claim in parent.claims)]


def _refuse(what: str, more: list[str]) -> None:
    if more:
        raise InputError(f"a subagent's child cannot have more {what} than its parent: {', '.join(more)}")
