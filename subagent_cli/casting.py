"""Giving a run a role."""

import os
from typing import Any
from typing import cast as typed

from .config import Config
from .options import PACKAGE_SOURCES, SpawnOptions, extension_source, with_model
from .pi.command import agent_folder
from .roles.catalog import choose_role, load_roles
from .roles.role import Role
from .store.settings import Settings

_AS_OPTIONS = (
    "max_cost",
    "max_total_tokens",
    "max_time",
    "max_steps",
    "fork",
    "worktree",
    "check",
    "schema",
    "goal",
    "max_fixes",
)


def cast(
    name: str, settings: Settings, given: SpawnOptions, config: Config
) -> tuple[Settings, SpawnOptions, list[str]]:
    """The settings under the role, the options with the role's for those not given, and what to warn of."""
    role = choose_role(name, load_roles(settings.cwd, config.role_dirs, agent_folder()))
    skills = None if role.skills is None else [role.locate(each) for each in role.skills]
    settings = with_model(settings, None, role.model, role.thinking)._replace(
        role=role.name,
        instructions=role.instructions,
        replace_prompt=role.prompt_mode == "replace",
        tools=role.tools,
        tools_optional=True,
        exclude_tools=role.exclude_tools,
        hide_ignored=role.hide_ignored,
        no_extensions=role.extensions is not None,
        extensions=[] if given.get("no_extensions") else [_extension(role, each) for each in role.extensions or ()],
        exclude_extensions=[role.locate(each) for each in role.exclude_extensions],
        no_skills=skills == [],
        skills=None if given.get("no_skills") else skills,
    )
    options: dict[str, Any] = {key: getattr(role, key) for key in _AS_OPTIONS}
    options |= {key: value for key, value in given.items() if value is not None}
    return settings, typed(SpawnOptions, options), role.warnings


def _extension(role: Role, written: str) -> str:
    """A bare name is one of the user's own extensions."""
    source = role.locate(written)
    if "/" not in source and not source.startswith(PACKAGE_SOURCES):
        paths = [f"{agent_folder()}/extensions/{source}{suffix}" for suffix in ("", ".ts", ".js")]
        source = next(filter(os.path.exists, paths), paths[0])
    return extension_source(source)
