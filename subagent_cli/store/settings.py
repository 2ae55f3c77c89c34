"""`run.json`: the format version, and the settings that every launch of a run reuses."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.errors import StorageError, SubagentError, UnknownRunError
from ..core.events import Event, Named, TurnEnded
from ..core.limits import Limits
from ..core.state import State
from . import upgrade
from .codec import legible
from .files import TOO_MANY_FILES, read_file, replace_file, storing, sync
from .formats import FORMAT, needed_by_settings
from .locks import locked_folder
from .paths import RunFolder


class Settings(NamedTuple):
    session: str
    created_at: float
    cwd: str
    pi: str
    provider: str | None = None
    model: str | None = None
    thinking: str | None = None
    tools: Sequence[str] | None = None
    extensions: Sequence[str] = ()
    no_extensions: bool = False
    no_skills: bool = False
    no_prompt_templates: bool = False
    no_context_files: bool = False
    no_mcp: bool = False
    notify: bool = True
    outlive_parent: bool = False
    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_time: float | None = None
    max_steps: int | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None
    role: str | None = None
    instructions: str = ""
    replace_prompt: bool = False
    tools_optional: bool = False
    """The tools are a role's, so one that Pi lacks is only dropped."""
    exclude_tools: Sequence[str] = ()
    hide_ignored: bool = False
    exclude_extensions: Sequence[str] = ()
    skills: Sequence[str] | None = None
    ask: Sequence[str] = ()
    depth: int = 1
    """How many generations it may have, counting itself."""
    parent: str | None = None
    parent_mandatory: Sequence[str] = ()
    parent_claims: Sequence[tuple[str, Sequence[str]]] = ()
    only_write: Sequence[str] = ()
    after: Sequence[str] = ()
    branch: str | None = None
    worktree: str | None = None
    repository: str | None = None
    """The working tree that its worktree came from."""
    git_folder: str | None = None
    """That working tree's `.git`, which it may share with others."""
    repository_branch: str | None = None
    setup: str | None = None
    copy: Sequence[str] = ()
    build_on: Sequence[str] = ()
    lineage: Sequence[str] = ()
    """All the runs that it builds on, directly or not, each after those that it builds on."""
    item: str | None = None
    snapshot: Sequence[str] = ()
    """What an item's worktree is to start from: a name for that, the user's commit, and that with their work."""
    trusted_as: str | None = None
    check: str | None = None
    schema: str | None = None
    max_fixes: int = 2
    retry_for: float | None = None
    fallback_model: Sequence[str] = ()
    can_ask: bool = False
    sandbox: bool = False
    allow_read: Sequence[str] = ()
    allow_write: Sequence[str] = ()
    allow_host: Sequence[str] = ()
    pass_env: Sequence[str] = ()
    bwrap: str | None = None
    parallel_override: int | None = None
    leave_after: float = 86400.0
    """How long the worker of a sleeping run stays."""

    # These are the config's, as it was when the last worker was launched.
    parallel: int = 6
    sleep_after: float | None = 600.0
    base_prompt: str | None = None
    mandatory: Sequence[str] = ()
    excluded: Sequence[str] = ()
    config_ask: Sequence[str] = ()
    reviewer: Sequence[str] = ()
    approval_timeout: float = 600.0
    notifier: Sequence[str] = ()

    @property
    def all_mandatory(self) -> list[str]:
        return list(dict.fromkeys([*self.mandatory, *self.parent_mandatory]))

    @property
    def claims(self) -> list[tuple[str, Sequence[str]]]:
        """It may write only what all of these cover. Each is a folder and its patterns."""
        return [*self.parent_claims, *([(self.cwd, self.only_write)] if self.only_write else [])]

    @property
    def is_made_late(self) -> bool:
        """Its worktree is made when it starts, and not at its spawn."""
        return bool(self.build_on or self.snapshot)

    @property
    def all_excluded(self) -> list[str]:
        return [*self.excluded, *self.exclude_extensions]

    @property
    def limits(self) -> Limits:
        return Limits(self.max_cost, self.max_total_tokens, self.max_time, self.max_steps)

    @property
    def model_name(self) -> str | None:
        if self.provider and self.model and not self.model.startswith(f"{self.provider}/"):
            return f"{self.provider}/{self.model}"
        return self.model

    def as_switched(self, state: State) -> "Settings":
        """With the model that was last chosen inside Pi, if one was."""
        if not state.chosen_model:
            return self
        return self._replace(provider=None, model=state.chosen_model, thinking=state.own_thinking)


def damaged(run: RunFolder, file: str, cause: object) -> SubagentError:
    """Why a file of the run could not be read."""
    if cause == os.strerror(errno.EMFILE):
        return StorageError(TOO_MANY_FILES)
    if not os.path.isdir(run.path):
        return UnknownRunError(f"{run.handle} was removed")
    turns = [event.turn for event in salvage(run) if isinstance(event, TurnEnded)]
    kept = [f"`subagent wait {run.handle} --turn N` still prints its answers, up to turn {n}." for n in turns[-1:]]
    kept += [f"Its worktree is {run.worktree}."] * os.path.exists(run.worktree)
    advice = " ".join(kept) or f"If you cannot, run `subagent rm --force {run.handle}`."
    return StorageError(f"{run.handle} is damaged: {file}: {cause}\nRepair that file to carry on. {advice}")


def salvage(run: RunFolder) -> list[Event]:
    """What can still be read of a damaged run's journal."""
    try:
        return list(legible(read_file(run.journal)))
    except OSError:
        return []


def name_in(events: Sequence[Event]) -> str | None:
    return next((event.name for event in reversed(events) if isinstance(event, Named)), None)


class NewerFormatError(StorageError):
    """A later release wrote this run. Not even `rm --force` touches it."""


def load_settings(run: RunFolder) -> Settings:
    fields = _read(run)
    del fields["format"]
    try:
        settings = Settings(**upgrade.settings(fields))
        return settings._replace(created_at=float(settings.created_at))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise damaged(run, run.settings, error) from error


def _read(run: RunFolder) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = json.loads(read_file(run.settings).decode())
        is_newer = fields["format"] > FORMAT
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise damaged(run, run.settings, getattr(error, "strerror", None) or error) from error
    if is_newer:
        raise NewerFormatError(
            f"{run.handle} is stored in format version {fields['format']}, "
            f"but this version of subagent reads only up to {FORMAT}; upgrade subagent to use it"
        )
    return fields


def refuse_newer(run: RunFolder) -> None:
    """Raise if the run is known to be a later release's, damaged or not."""
    try:
        _read(run)
    except NewerFormatError:
        raise
    except StorageError:
        pass


def readable(runs: Iterable[RunFolder]) -> Iterator[tuple[RunFolder, Settings]]:
    """Each with its settings, passing over those that are damaged or just removed."""
    for run in runs:
        with suppress(SubagentError):
            yield run, load_settings(run)


def naming(runs: Iterable[RunFolder], handle: str) -> Iterator[tuple[RunFolder, Settings]]:
    """Like `readable`, but it spares decoding those whose settings have that handle nowhere."""
    for run in runs:
        try:
            names_it = handle.encode() in read_file(run.settings)
        except OSError:
            continue
        if names_it:
            yield from readable([run])


def save_settings(run: RunFolder, settings: Settings, *, durable: bool = True) -> None:
    """Defaults are left out: they are part of the format."""
    defaults = Settings._field_defaults
    values = {key: tuple(value) if isinstance(value, list) else value for key, value in settings._asdict().items()}
    fields = {key: value for key, value in values.items() if defaults.get(key, ...) != value}
    with storing(run.settings), locked_folder(run.path):
        stored = _read(run)["format"] if os.path.exists(run.settings) else 1  # Its journal may need that.
        _write(run, {"format": max(stored, needed_by_settings(fields)), **fields}, durable=durable)


def raise_format(run: RunFolder, version: int) -> None:
    with storing(run.settings), locked_folder(run.path):
        if (fields := _read(run))["format"] < version:
            _write(run, fields | {"format": version})


def _write(run: RunFolder, fields: dict[str, Any], *, durable: bool = True) -> None:
    replace_file(run.settings, json.dumps(fields, indent=2).encode() + b"\n", durable=durable)
    if durable:
        sync(run.path)
