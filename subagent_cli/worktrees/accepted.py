"""The changes to protected files that a person or a review has accepted."""

from ..core.changes import Change
from ..core.events import ChangesAccepted
from ..store.journal import Journal
from ..system.git import Git, one_a_line
from .trees import ABSENT, changes, patched, removals_first


def with_accepted(git: Git, journal: Journal, base: str, tree: str) -> str:
    """The base with those changes, which are the original from then on. One lapses if the base changes its file."""
    events = map(journal.event_at, journal.refresh().proof.accepted_offsets)
    accepted = [each for event in events if isinstance(event, ChangesAccepted) for each in event.changes]
    if not accepted:
        return base
    found = git("cat-file", "--batch-check=%(objectname)", input=one_a_line(each.new_id for each in accepted))
    stored, taken = set(found.splitlines()), dict[str, Change]()
    ids = {each.path: each.old_id for each in changes(git, base, tree)}
    for each in accepted:
        if ids.get(each.path) == each.old_id and (each.new_mode == ABSENT or each.new_id in stored):
            ids[each.path], taken[each.path] = each.new_id, each
    return patched(git, base, removals_first(taken.values()))
