"""What a child may give a child of its own: at most its tools and limits, and at least its guards."""

from fnmatch import fnmatchcase
from typing import Any

from .core.errors import InputError, RunError
from .core.limits import Limits, flag
from .family import this_run
from .store.journal import Journal
from .store.paths import Home, RunFolder
from .store.settings import Settings, load_settings


def spawning_run(home: Home, depth: int) -> RunFolder:
    if not (run := this_run(home)) or min(load_settings(run).depth, depth) < 2:
        raise InputError("a subagent cannot spawn subagents here; do this part of the task yourself")
    return run


def limits_within(run: RunFolder, wanted: Limits) -> dict[str, Any]:
    """The limits that are wanted, and for the others, what this run has left."""
    parent, state = load_settings(run), Journal(run).refresh()
    left = parent.limits._replace(
        max_cost=parent.max_cost and max(0.0, parent.max_cost - state.usage.cost),
        max_total_tokens=parent.max_total_tokens and max(0, parent.max_total_tokens - state.usage.total_tokens),
    )
    limits: dict[str, Any] = {}
    for name, most, asked in zip(Limits._fields, left, wanted, strict=True):
        if most is not None and asked is not None and asked > most:
            raise InputError(f"a subagent's child cannot have more than it has itself: {flag(name)} {most:g}")
        limits[name] = most if asked is None else asked
    return limits


def within(run: RunFolder, child: Settings) -> Settings:
    parent = load_settings(run)
    if Journal(run).refresh().stopped:
        raise RunError(f"{run.handle} is stopped")
    if child.session != parent.session:
        raise InputError("a subagent's children stay in its session; leave out --session")
    if run.handle in child.after:
        raise InputError("a subagent's child cannot wait for that subagent")
    _refuse("tools", [tool for tool in child.tools or () if not _has_tool(parent, tool)])
    _refuse("extensions", [each for each in child.extensions if each not in parent.extensions])
    _refuse("paths", _unclaimed(parent, child))
    if parent.trusted_as and f"{child.cwd}/".startswith(f"{parent.cwd}/"):
        child = child._replace(trusted_as=parent.trusted_as + child.cwd.removeprefix(parent.cwd))
    return child._replace(
        parent=run.handle,
        tools_optional=parent.tools_optional if child.tools is None else child.tools_optional,
        depth=parent.depth - 1,
        tools=parent.tools if child.tools is None else child.tools,
        exclude_tools=[*parent.exclude_tools, *child.exclude_tools],
        ask=[*parent.ask, *parent.config_ask, *child.ask],
        hide_ignored=parent.hide_ignored or child.hide_ignored,
        extensions=parent.extensions,
        parent_claims=parent.claims,
        parent_mandatory=parent.all_mandatory,
        exclude_extensions=[*parent.all_excluded, *child.exclude_extensions],
        no_extensions=parent.no_extensions or child.no_extensions,
        no_mcp=parent.no_mcp or child.no_mcp,
        parallel_override=parent.parallel_override or parent.parallel,
        outlive_parent=parent.outlive_parent,
        notify=False,  # Its answers are for the child that spawned it.
        **limits_within(run, child.limits),
    )


def _has_tool(parent: Settings, tool: str) -> bool:
    if any(fnmatchcase(tool, denied) for denied in parent.exclude_tools):
        return False
    return parent.tools is None or tool in parent.tools or (tool == "git_read" and "bash" in parent.tools)


def _unclaimed(parent: Settings, child: Settings) -> list[str]:
    if not (parent.claims and child.only_write):
        return []
    from .workspace.claims import Claim

    wanted = Claim(child.cwd, child.only_write).examples()
    return [path for path in wanted if not all(Claim(*claim).covers(path) for claim in parent.claims)]


def _refuse(what: str, more: list[str]) -> None:
    if more:
        raise InputError(f"a subagent's child cannot have more {what} than it has itself: {', '.join(more)}")
