"""From the options of `spawn` to all that a new run needs. Everything is checked here, and nothing is changed."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from . import tmux
from .config import Config, configured, load_config
from .message import Content, compose
from .options import (
    SpawnOptions,
    check_keywords,
    check_name,
    extension_source,
    find_pi,
    tool_names,
    with_limits,
    with_model,
    working_folder,
)
from .store.paths import Home
from .store.settings import Settings


class Order(NamedTuple):
    name: str | None
    task: Content
    settings: Settings
    config: Config
    fork: bool
    warnings: Sequence[str]


def prepare(home: Home, session: str, prompts: Sequence[str], given: SpawnOptions) -> Order:
    check_keywords("spawn", given, SpawnOptions)
    config, parent = load_config(), None
    if os.environ.get("SUBAGENT_RUN"):
        from .nesting import spawning_run

        parent = spawning_run(home, config.depth)
    name = given.get("name")
    name = None if name is None else check_name(name)
    task = compose(prompts, given.get("files") or ())
    settings, options, warnings = _inherited(session, working_folder(given.get("cwd")), config), given, list[str]()
    if (role := given.get("role")) is not None:
        from .casting import cast

        settings, options, warnings = cast(role, settings, given, config)
    settings = configured(_with_options(settings, options), config)._replace(pi=find_pi(config.pi))
    if parent:
        from .nesting import within

        settings = within(parent, settings)
    if settings.idempotency_key is not None:
        from .idempotency import fingerprint

        settings = settings._replace(fingerprint=fingerprint(prompts, task, settings.cwd, given))
    tmux.require()
    return Order(name, task, settings, config, bool(options.get("fork")), warnings)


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
        extensions=[*settings.extensions, *(extension_source(each) for each in options.get("extensions") or ())],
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
