"""`run.json`, which holds the format's version and a run's settings, and what to say of a run that cannot be read."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from ..core.errors import StorageError, SubagentError, UnknownRunError
from ..core.events import Event, Named, TurnEnded
from ..core.settings import Settings
from . import upgrade
from .codec import FORMAT, decoded, encoded, legible
from .files import TOO_MANY_FILES, read_file, replace_file, storing, sync
from .locks import locked_folder
from .paths import RunFolder


def damaged(run: RunFolder, file: str, cause: object) -> SubagentError:
    """Why a file of the run could not be read."""
    if cause == os.strerror(errno.EMFILE):
        return StorageError(TOO_MANY_FILES)
    if not os.path.isdir(run.path):
        return UnknownRunError(f"{run.handle} was removed")
    turns = [event.turn for event in salvage(run) if isinstance(event, TurnEnded)]
    kept = []
    if turns:
        kept.append(f"`subagent wait {run.handle} --turn N` still prints its answers, up to turn {turns[-1]}.")
    if os.path.exists(run.worktree):
        kept.append(f"Its worktree is {run.worktree}.")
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
    try:
        return parse_settings(run, read_file(run.settings))
    except OSError as error:
        raise damaged(run, run.settings, error.strerror) from error


def parse_settings(run: RunFolder, data: bytes) -> Settings:
    try:
        fields = json.loads(data.decode())
        if (version := fields.pop("format")) > FORMAT:
            raise NewerFormatError(
                f"{run.handle} is stored in format version {version}, "
                f"but this version of subagent reads only up to {FORMAT}; upgrade subagent to use it"
            )
        settings = decoded(Settings, fields) if version == FORMAT else upgrade.settings(fields, run.path)
        return settings._replace(created_at=float(settings.created_at))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise damaged(run, run.settings, error) from error


def refuse_newer(run: RunFolder) -> None:
    """Raise if the run is known to be a later release's, damaged or not."""
    try:
        load_settings(run)
    except NewerFormatError:
        raise
    except StorageError:
        pass


def readable(runs: Iterable[RunFolder]) -> Iterator[tuple[RunFolder, Settings]]:
    """Each with its settings, passing over those that are damaged or just removed."""
    for run in runs:
        with suppress(SubagentError):
            yield run, load_settings(run)


def save_draft(run: RunFolder, settings: Settings) -> None:
    """Make the folder of a run that does not exist yet."""
    with storing(run.session.path):
        os.mkdir(run.draft.path, 0o700)
        save_settings(run.draft, settings, durable=False)


def save_settings(run: RunFolder, settings: Settings, *, durable: bool = True) -> None:
    """Defaults are left out: they are part of the format."""
    data = json.dumps({"format": FORMAT, **encoded(settings, with_defaults=False)}, indent=2)
    with storing(run.settings), locked_folder(run.path):
        replace_file(run.settings, f"{data}\n".encode(), durable=durable)
        if durable:
            sync(run.path)
