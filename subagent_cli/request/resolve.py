"""From the options of `spawn` to all that a new run needs. Everything is checked here, and nothing is changed.

There is one pass: the defaults, the config, the role, the flags, and then the bounds of a parent run.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import InputError
from ..core.limits import Limits, flag
from ..core.permissions import READ_ONLY_TOOLS
from ..core.settings import Access, Models, Reviewer, Settings, filled
from ..pi.command import PACKAGE_SOURCES, agent_folder, find_pi, inherited_model
from ..pi.forking import parent_conversation
from ..pi.tools import can_write
from ..store.paths import Home, RunFolder
from ..store.plans import StoredPlan
from ..store.settings import load_settings
from ..system import tmux
from ..system.caller import Caller
from ..system.checkout import branch_of
from ..system.claims import check_patterns
from ..system.git import Git
from .config import Config, from_config, load_config
from .idempotency import key_of
from .message import Content, compose
from .models import with_model
from .nesting import spawning_run, within
from .options import read_options
from .worktree_options import Worktrees, lineage, unseen

if TYPE_CHECKING:
    from ..roles.role import Role

_MODEL = ("provider", "model", "thinking")
_PLANS_PATIENCE = 12 * 3600.0


class Resolved(NamedTuple):
    """A run's settings, with the options that act only at the spawn."""

    task: Content
    settings: Settings
    name: str | None
    goal: str | None
    base: str | None
    fork: bool
    config: Config
    warnings: Sequence[str]


class Resolver:
    """It asks the disk and git each thing once, so one serves one `spawn`, or the check of one plan."""

    def __init__(self, caller: Caller, home: Home, plan: StoredPlan | None = None) -> None:
        self._caller, self._home, self._plan = caller, home, plan
        self.config = load_config(caller)
        self._role = cache(self._find_role)
        self._schema_file = cache(self._load_schema)
        self._branch = cache(lambda cwd: branch_of(Git(cwd, caller.env)))
        self._worktrees = Worktrees(caller, self.config)

    def prepare(
        self,
        prompts: Sequence[str],
        given: Mapping[str, Any],
        after: Sequence[RunFolder] = (),
        build_on: Sequence[RunFolder] = (),
        *,
        is_survey: bool = False,
    ) -> Resolved:
        """`after` and `build_on` are the runs that those options name. In the check of a plan there are none yet."""
        caller, flags = self._caller, read_options("spawn", given)
        parent = spawning_run(caller, self._home, self.config.depth)
        task, cwd = compose(caller, prompts, flags.get("files", ())), caller.folder(flags.get("cwd"))
        role = self._role(cwd, flags["role"]) if "role" in flags else None
        if lands := bool(self._plan and self._plan.branch):  # Its `base` is where the branch starts.
            flags.pop("base", None)
        values: dict[str, Any] = (
            self._surroundings | {"worktree": lands} | (self._from_role(role, flags) if role else {}) | flags
        )
        values |= self._located(cwd, values, role)
        values["retry_for"] = values["retry_for"] or None
        values["after"], values["build_on"] = _handles([*build_on, *after]), _handles(build_on)
        wants_sandbox = values.pop("sandbox", False) or self.config.always
        is_sandboxed = wants_sandbox or any(load_settings(run).sandbox for run in build_on)
        worktree = values["worktree"] = self._worktrees.settings(cwd, values, flags, is_sandboxed=is_sandboxed)
        review = values.pop("review", None)
        values["lineage"] = lineage(worktree and worktree.repository, build_on)

        if flags.get("allow_failed") and not (after or build_on or self._plan):
            raise InputError("--allow-failed needs --after or --build-on")
        settings = self._with_plans_check(Settings.of(values | {"is_survey": is_survey}))
        settings = settings._replace(models=self._models(settings.models, flags, role))
        settings = within(parent, settings) if parent else settings
        if review:
            reviewer = self._reviewer(self._role(cwd, review), settings.models, is_sandboxed=is_sandboxed)
            settings = settings._replace(verification=settings.verification._replace(review=reviewer))
        if "idempotency_key" in flags:
            settings = settings._replace(key=key_of(flags["idempotency_key"], prompts, task, cwd, given))
        warnings = list(role.warnings if role else ())
        if worktree:
            warnings += () if lands else unseen(after, settings.order.lineage)
            warnings += self._worktrees.unmatched(worktree, len(flags.get("copy", ())))
        if is_sandboxed:
            from .sandbox_options import confine  # Other spawns need none of that code.

            settings, more = confine(caller, self.config, settings, flags, role, self._plan and self._plan.path)
            warnings += more
        elif widened := [name for name in ("allow_read", "allow_write", "allow_host") if flags.get(name)]:
            raise InputError(f"{flag(widened[0])} needs --sandbox")
        fork = values.get("fork", False)
        if role and fork and "fork" not in flags and not parent_conversation(caller):
            fork = False
            warnings.append(
                f"the role {role.name} copies a parent Pi's conversation, but there is none, so the child starts fresh"
            )
        for path in (cwd, self._home.path, *settings.resources.extensions):
            if not _is_utf8(path):
                raise InputError(f"the path {os.fsencode(path)!r} is not UTF-8, and Pi cannot open it; rename it")
        name, goal, base = map(values.get, ("name", "goal", "base"))
        base = self._plan.start if self._plan and lands else base
        return Resolved(task, settings, name, goal, base, fork, self.config, warnings)

    def _with_plans_check(self, settings: Settings) -> Settings:
        """It is for the tasks that have no check of their own, and whose work it could be about."""
        plan, rules = self._plan, settings.verification
        if (
            not (plan and plan.check)
            or rules.check
            or rules.is_survey
            or not can_write(settings.access.tools)
            or (plan.branch and not settings.worktree)
        ):
            return settings
        return settings._replace(verification=rules._replace(check=plan.check, is_plans_check=True))

    def _models(self, models: Models, flags: Mapping[str, Any], role: Role | None) -> Models:
        """Each choice is laid over the last: the parent's, the config's, the role's, and the flags'."""
        provider, model, thinking = inherited_model(self._caller)
        models = models._replace(provider=provider, model=model, thinking=thinking)
        models = with_model(models, None, _unless_inherit(self.config.default_model), None)
        return with_model(self._with_roles_model(models, role) if role else models, *map(flags.get, _MODEL))

    def _with_roles_model(self, models: Models, role: Role) -> Models:
        configured = self.config.role_models.get(role.name.lower())
        models = with_model(models, None, None if configured else role.model, role.thinking, optional=True)
        return with_model(models, None, _unless_inherit(configured), None)

    def _reviewer(self, role: Role, models: Models, *, is_sandboxed: bool) -> Reviewer:
        """Whatever its role allows, a reviewer can only read."""
        if role.sandbox and not is_sandboxed:
            raise InputError(f"--review {role.name}: that role needs a sandbox, and shares the run's; add --sandbox")
        tools = [tool for tool in READ_ONLY_TOOLS if role.tools is None or tool in role.tools or "bash" in role.tools]
        tools = [tool for tool in tools if tool not in role.ask]
        own = self._with_roles_model(models, role)
        return Reviewer(
            role.name,
            role.instructions,
            role.prompt_mode == "replace",
            Access(tools, tools_optional=True, exclude_tools=role.exclude_tools, hide_ignored=role.hide_ignored),
            filled(Limits(), vars(role)),
            None if own.name == models.name else own,
            role.thinking,
        )

    @cached_property
    def _surroundings(self) -> dict[str, Any]:
        caller, config = self._caller, self.config
        found = from_config(caller, config) | {"pi": find_pi(caller, config.pi)}
        tmux.require(caller)
        retry_for = _PLANS_PATIENCE if self._plan and config.retry_for is None else config.retry_for
        found |= {"session": caller.session, "plan": self._plan and self._plan.id, "depth": config.depth}
        return found | {"retry_for": retry_for, "max_quiet": config.max_quiet}

    def _find_role(self, cwd: str, name: str) -> Role:
        from ..roles.catalog import choose_role, load_roles  # They need pydantic.

        return choose_role(name, load_roles(self._caller, cwd, self.config.role_dirs))

    def _from_role(self, role: Role, flags: Mapping[str, Any]) -> dict[str, Any]:
        locate = partial(role.locate, caller=self._caller)
        values = read_options("a role", {name: getattr(role, name) for name in role.OPTIONS})
        values |= {
            "instructions": role.instructions,
            "replace_prompt": role.prompt_mode == "replace",
            "hide_ignored": role.hide_ignored,
            "exclude_extensions": [*map(locate, role.exclude_extensions)],
        }
        if "tools" not in flags:
            values |= {"exclude_tools": role.exclude_tools, "tools_optional": True}
        if role.skills is not None and not flags.get("no_skills"):
            values["skills"] = [*map(locate, role.skills)]
        return values

    def _located(self, cwd: str, values: Mapping[str, Any], role: Role | None) -> dict[str, Any]:
        """The values that name something on disk, or that a flag adds to a role's and does not replace."""
        own = role.extensions if role else None
        extensions = [self._role_extension(role, each) for each in own or ()] if role else []
        extensions = [*([] if values.get("no_extensions") else extensions), *values.get("extensions", ())]
        only_write, protect = values.get("only_write"), [*(role.protect if role else ()), *values.get("protect", ())]
        return {
            "created_at": time.time(),
            "cwd": cwd,
            "role": role and role.name,
            "ask": list(dict.fromkeys([*(role.ask if role else ()), *values.get("ask", ())])),
            "extensions": [*map(self._extension, extensions)],
            "no_extensions": values.get("no_extensions") or own is not None,
            "no_skills": values.get("no_skills") or (role is not None and role.skills == []),
            "only_write": check_patterns(only_write, cwd, "--only-write") if only_write else (),
            "protect": check_patterns(protect, cwd, "--protect", has_defaults=True),
            "branch": self._branch(cwd),
            "schema": self._schema(values.get("schema")),
        }

    def _schema(self, source: object) -> str | None:
        if isinstance(source, str):
            return self._schema_file(source)
        return None if source is None else self._load_schema(source)

    def _load_schema(self, source: object) -> str:
        from .schemas import load_schema  # It needs jsonschema.

        return load_schema(self._caller, source)

    def _role_extension(self, role: Role, written: str) -> str:
        """A bare name is one of the user's own extensions."""
        source = role.locate(written, self._caller)
        if "/" in source or source.startswith(PACKAGE_SOURCES):
            return source
        paths = [f"{agent_folder(self._caller)}/extensions/{source}{suffix}" for suffix in ("", ".ts", ".js")]
        return next(filter(os.path.exists, paths), paths[0])

    def _extension(self, source: str) -> str:
        if source.startswith(PACKAGE_SOURCES):
            return source
        if not os.path.exists(path := self._caller.locate(source)):
            raise InputError(f"the extension {source} does not exist")
        return path


def _unless_inherit(model: str | None) -> str | None:
    return None if model == "inherit" else model


def _handles(runs: Sequence[RunFolder]) -> list[str]:
    return list(dict.fromkeys(run.handle for run in runs))


def _is_utf8(path: str) -> bool:
    data = os.fsencode(path)
    return data.decode(errors="replace").encode() == data
