"""A run at this moment."""

from ..results.types import Status, status_of
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings


def status(run: RunFolder) -> Status:
    settings = load_settings(run)
    state, has_worker = Journal(run).snapshot()
    return status_of(run, settings, state, has_worker=has_worker)
