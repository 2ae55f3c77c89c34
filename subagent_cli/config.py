"""The user's configuration, with its defaults. pydantic is loaded only where there is a file to check."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from .core.errors import InputError
from .store.files import read_text
from .store.paths import config_folder
from .store.settings import Settings


class Config(NamedTuple):
    """The keys of `config.toml`, flattened, with durations in seconds and paths made absolute."""

    pi: str = "pi"
    sleep_after: float | None = 600.0
    base_prompt: str | None = None
    role_dirs: Sequence[str] = ()
    parallel: int = 6
    per_session: int = 256
    per_user: int = 1024
    depth: int = 1
    mandatory: Sequence[str] = ()
    excluded: Sequence[str] = ()
    ask: Sequence[str] = ()
    reviewer: Sequence[str] = ()
    timeout: float = 600.0


def config_path() -> str:
    return f"{config_folder()}/config.toml"


def load_config() -> Config:
    config = Config()
    if os.path.lexists(path := config_path()):
        from .config_file import read_config

        config = Config(**read_config(path))
    return config._replace(pi=os.environ.get("SUBAGENT_PI") or config.pi)


def configured(settings: Settings, config: Config) -> Settings:
    """The settings with all that the config decides."""
    if override := os.environ.get("SUBAGENT_PARALLEL"):
        if not override.isdecimal() or not int(override):
            raise InputError(f"SUBAGENT_PARALLEL is {override!r}; it must be a whole number from 1")
        settings = settings._replace(parallel_override=int(override))
    for path in config.mandatory:
        from .pi.packages import missing_part

        if missing := missing_part(path):
            raise InputError(f"the mandatory extension {missing} is missing; restore it, or change {config_path()}")
    return settings._replace(
        parallel=config.parallel,
        sleep_after=config.sleep_after,
        base_prompt=config.base_prompt and read_text(config.base_prompt),
        mandatory=config.mandatory,
        excluded=config.excluded,
        config_ask=config.ask,
        reviewer=config.reviewer,
        approval_timeout=config.timeout,
    )
