"""Creating a run: all of it, or nothing."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress

from . import tmux
from .config import load_config
from .core.errors import InputError, SubagentError
from .core.events import Event, Named
from .launch import launch, worker_lock
from .message import compose
from .options import SpawnOptions, check_name, resolve_settings
from .store.files import open_private, storing, sync
from .store.journal import Journal
from .store.paths import RunFolder, SessionFolder
from .store.settings import Settings, save_settings


def spawn(folder: SessionFolder, session: str, prompts: Sequence[str], options: SpawnOptions) -> RunFolder:
    if os.environ.get("SUBAGENT_RUN"):
        raise InputError("a subagent cannot spawn subagents; do this part of the task yourself")
    name = options.get("name")
    named = Named(None if name is None else check_name(name))
    task = compose(prompts, options.get("files") or ()).accepted("prompt")
    settings = resolve_settings(session, options, load_config())
    tmux.require()

    with storing(folder.home.path):
        run = folder.reserve()
    # The run is built under another name, so that nobody ever finds half of one.
    draft = run._replace(path=f"{folder.path}/.new-{run.handle}")
    try:
        with storing(folder.path):
            os.mkdir(draft.path, 0o700)
        with worker_lock(draft) as lock:
            _store(draft, run, settings, [named, task])
            launch(run, lock)
    except BaseException:
        _discard(draft, run)
        raise
    return run


def _store(draft: RunFolder, run: RunFolder, settings: Settings, events: list[Event]) -> None:
    with storing(run.session.path):
        save_settings(draft, settings)
        for path in (draft.journal, draft.transcript):
            os.close(open_private(path))
        Journal(draft).append(*events)
        sync(draft.path)
        os.rename(draft.path, run.path)
        sync(run.session.path)


def _discard(draft: RunFolder, run: RunFolder) -> None:
    from .lifecycle import delete, stop

    shutil.rmtree(draft.path, ignore_errors=True)
    if os.path.isdir(run.path):
        with suppress(SubagentError):
            stop(run, None)
    delete(run)
