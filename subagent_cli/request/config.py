"""The user's configuration, with its defaults. pydantic is loaded only where there is a file to check."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..pi.packages import first_missing
from ..store.files import read_text
from ..system.caller import Caller


class Config(NamedTuple):
    """The keys of `config.toml`, flattened, with durations in seconds and paths made absolute."""

    pi: str = "pi"
    sleep_after: float | None = 600.0
    base_prompt: str | None = None
    role_dirs: Sequence[str] = ()
    parallel: int = 6
    per_session: int = 16384
    per_user: int = 32768
    depth: int = 1
    retry_for: float | None = None
    max_quiet: float = 600.0
    keep_awake: bool = True
    notify: Sequence[str] = ()
    mandatory: Sequence[str] = ()
    excluded: Sequence[str] = ()
    ask: Sequence[str] = ()
    reviewer: Sequence[str] = ()
    timeout: float = 600.0
    always: bool = False
    allow_read: Sequence[str] = ()
    allow_write: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    pass_env: Sequence[str] = ()
    default_model: str | None = None
    role_models: Mapping[str, str] = {}
    repositories: Mapping[str, Mapping[str, Any]] = {}
    """The `setup` and `copy` of each, by its real path."""


def config_path(caller: Caller) -> str:
    return f"{caller.config_folder}/config.toml"


def load_config(caller: Caller) -> Config:
    config = Config()
    if os.path.lexists(path := config_path(caller)):
        from .config_file import read_config

        config = Config(**read_config(caller, path))
    return config._replace(pi=caller.env.get("SUBAGENT_PI") or config.pi, always=config.always or caller.only_sandboxed)


def why_always(caller: Caller) -> str:
    return "this server runs as `subagent mcp --sandbox`" if caller.only_sandboxed else "`sandbox.always` is set"


def from_config(caller: Caller, config: Config) -> dict[str, Any]:
    """The settings that the config decides, whenever a run gets a worker."""
    override = caller.env.get("SUBAGENT_PARALLEL")
    if override and not (override.isdecimal() and int(override)):
        raise InputError(f"SUBAGENT_PARALLEL is {override!r}; it must be a whole number, 1 or more")
    if missing := first_missing(config.mandatory):
        raise InputError(f"the mandatory extension {missing} is missing; restore it, or change {config_path(caller)}")
    return {
        **({"parallel_override": int(override)} if override else {}),
        "parallel": config.parallel,
        "sleep_after": config.sleep_after,
        "base_prompt": config.base_prompt and read_text(config.base_prompt),
        "mandatory": config.mandatory,
        "excluded": config.excluded,
        "config_ask": config.ask,
        "reviewer": config.reviewer,
        "approval_timeout": config.timeout,
        "notifier": config.notify,
        "keep_awake": config.keep_awake,
    }
