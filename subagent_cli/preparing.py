"""From the options of `spawn` to all that a new run needs. Everything is checked here, and nothing is changed."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from . import tmux
from .config import Config, configured, load_config
from .core.errors import InputError
from .message import Content, compose
from .options import (
    SpawnOptions,
    check_keywords,
    check_name,
    check_text,
    extension_source,
    find_pi,
    several,
    tool_names,
    with_limits,
    with_model,
    working_folder,
)
from .store.paths import Home
from .store.settings import Settings
from .workspace.branch import branch_of


class Prepared(NamedTuple):
    name: str | None
    task: Content
    settings: Settings
    config: Config
    fork: bool
    base: str | None
    goal: str | None
    warnings: Sequence[str]


def prepare(
    home: Home, session: str, prompts: Sequence[str], given: SpawnOptions, after: Sequence[str] = ()
) -> Prepared:
    check_keywords("spawn", given, SpawnOptions)
    config, parent = load_config(), None
    if os.environ.get("SUBAGENT_RUN"):
        from .nesting import spawning_run

        parent = spawning_run(home, config.depth)
    name = given.get("name")
    name = None if name is None else check_name(name)
    task = compose(prompts, given.get("files"))
    settings, options, warnings = _inherited(session, working_folder(given.get("cwd")), config), given, list[str]()
    if (role := given.get("role")) is not None:
        from .casting import cast

        settings, options, warnings = cast(role, settings, given, config)
    settings = configured(_with_options(settings, options), config)._replace(pi=find_pi(config.pi))
    settings = _with_checks(_with_workspace(settings._replace(after=list(dict.fromkeys(after))), options), options)
    if parent:
        from .nesting import within

        settings = within(parent, settings)
    if settings.idempotency_key is not None:
        from .idempotency import fingerprint

        settings = settings._replace(fingerprint=fingerprint(prompts, task, settings.cwd, given))
    tmux.require()
    goal = options.get("goal")
    goal = None if goal is None else check_text(goal, "the goal")
    return Prepared(name, task, settings, config, bool(options.get("fork")), options.get("base"), goal, warnings)


def _inherited(session: str, cwd: str, config: Config) -> Settings:
    return Settings(
        session=session,
        created_at=time.time(),
        cwd=cwd,
        pi=config.pi,
        provider=os.environ.get("PI_PROVIDER") or None if os.environ.get("PI_MODEL") else None,
        model=os.environ.get("PI_MODEL") or None,
        thinking=os.environ.get("PI_REASONING_LEVEL") or None,
        depth=config.depth,
    )


def _with_options(settings: Settings, options: SpawnOptions) -> Settings:
    if (tools := tool_names(options.get("tools"), "--tools")) is not None:
        settings = settings._replace(tools=tools, exclude_tools=(), tools_optional=False)
    settings = settings._replace(
        extensions=[*settings.extensions, *(extension_source(each) for each in several(options.get("extensions")))],
        no_extensions=settings.no_extensions or options.get("no_extensions", False),
        no_skills=settings.no_skills or options.get("no_skills", False),
        no_prompt_templates=options.get("no_prompt_templates", False),
        no_context_files=options.get("no_context_files", False),
        no_mcp=options.get("no_mcp", False),
        notify=options.get("notify", True),
        outlive_parent=options.get("outlive_parent", False),
        idempotency_key=options.get("idempotency_key"),
        ask=tool_names(options.get("ask"), "--ask") or (),
    )
    settings = with_model(settings, options.get("provider"), options.get("model"), options.get("thinking"))
    return with_limits(settings, options)


def _with_workspace(settings: Settings, options: SpawnOptions) -> Settings:
    if options.get("worktree"):
        from .workspace.worktree import find_repository

        settings = settings._replace(repository=find_repository(settings.cwd, options.get("base")))
    elif options.get("base") is not None:
        raise InputError("--base needs --worktree")
    if patterns := several(options.get("only_write")):
        from .workspace.claims import check_patterns

        settings = settings._replace(only_write=check_patterns(patterns, settings.cwd))
    return settings._replace(branch=branch_of(settings.cwd))


def _with_checks(settings: Settings, options: SpawnOptions) -> Settings:
    if (check := options.get("check")) is not None:
        settings = settings._replace(check=check_text(check, "--check"))
    if (schema := options.get("schema")) is not None:
        from .schemas import load_schema

        settings = settings._replace(schema=load_schema(schema))
    if (fixes := options.get("max_fixes")) is not None:
        if not isinstance(fixes, int) or fixes < 0:
            raise InputError(f"--max-fixes must be a whole number from 0, not {fixes!r}")
        settings = settings._replace(max_fixes=fixes)
    return settings
