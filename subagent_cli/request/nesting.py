"""What a child may give a child of its own: at most its tools and limits, and at least its guards."""

from fnmatch import fnmatchcase

from ..core.errors import InputError, RunError
from ..core.limits import Limits, flag, left
from ..core.paths import is_within, moved
from ..core.settings import Access, Settings, filled
from ..session.family import is_over
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import Claim


def spawning_run(caller: Caller, home: Home, depth: int) -> RunFolder | None:
    """The run that is to be the parent, if the caller is a child."""
    if not caller.is_child:
        return None
    if not (run := caller.own_run(home)) or min(load_settings(run).family.depth, depth) < 2:
        raise InputError("a subagent cannot spawn subagents here; do this part of the task yourself")
    return run


def limits_within(run: RunFolder, wanted: Limits) -> Limits:
    """The limits that are wanted, and for the others, what this run has left."""
    rest = left(load_settings(run).limits, Journal(run).refresh().usage)
    for name, most, asked in zip(Limits._fields, rest, wanted, strict=True):
        if most is not None and asked is not None and asked > most:
            raise InputError(f"a subagent cannot give its child a higher limit than its own: {flag(name)} {most:g}")
    return filled(rest, {name: asked for name, asked in wanted._asdict().items() if asked is not None})


def within(run: RunFolder, child: Settings) -> Settings:
    parent = load_settings(run)
    if is_over(run):
        raise RunError(f"{run.handle} is stopped")
    if child.session != parent.session:
        raise InputError("a subagent's children stay in its session; leave out --session")
    if run.handle in child.order.after:
        raise InputError(f"a subagent's child cannot wait for its own parent, {run.handle}")
    _refuse("tools", [tool for tool in child.access.tools or () if not _has_tool(parent.access, tool)])
    _refuse("extensions", [each for each in child.resources.extensions if each not in parent.resources.extensions])
    _refuse("paths", _unclaimed(parent, child))
    if parent.trusted_as and is_within(child.cwd, parent.cwd):
        child = child._replace(trusted_as=moved(child.cwd, parent.cwd, parent.trusted_as))
    tools_from = parent.access if child.access.tools is None else child.access
    return child._replace(
        limits=limits_within(run, child.limits),
        access=child.access._replace(
            tools=tools_from.tools,
            tools_optional=tools_from.tools_optional,
            exclude_tools=[*parent.access.exclude_tools, *child.access.exclude_tools],
            hide_ignored=parent.access.hide_ignored or child.access.hide_ignored,
            ask=[*parent.all_asked, *child.access.ask],
        ),
        resources=child.resources._replace(
            extensions=parent.resources.extensions,
            exclude_extensions=[*parent.all_excluded, *child.resources.exclude_extensions],
            no_extensions=parent.resources.no_extensions or child.resources.no_extensions,
            no_mcp=parent.resources.no_mcp or child.resources.no_mcp,
        ),
        family=parent.family._replace(
            notify=False,  # Its answers are for the child that spawned it.
            depth=parent.family.depth - 1,
            parent=run.handle,
            parent_mandatory=parent.all_mandatory,
            parent_claims=parent.claims,
        ),
        config=child.config._replace(parallel_override=parent.config.parallel_override or parent.config.parallel),
    )


def _has_tool(parent: Access, tool: str) -> bool:
    if any(fnmatchcase(tool, denied) for denied in parent.exclude_tools):
        return False
    return parent.tools is None or tool in parent.tools or (tool == "git_read" and "bash" in parent.tools)


def _unclaimed(parent: Settings, child: Settings) -> list[str]:
    wanted = Claim(child.cwd, child.access.only_write).examples() if parent.claims else []
    return [path for path in wanted if not all(Claim(*claim).covers(path) for claim in parent.claims)]


def _refuse(what: str, more: list[str]) -> None:
    if more:
        raise InputError(f"a subagent's child cannot have more {what} than its parent: {', '.join(more)}")
