"""Listing and revoking the calls that `approve --remember` has allowed."""

from collections.abc import Iterable

from ..core.durations import moment
from ..core.errors import InputError
from ..results.records import Grant
from ..store import grants as stored
from ..store.paths import SessionFolder

_DIGITS = 8


def grants(sessions: Iterable[SessionFolder]) -> list[Grant]:
    found = [_shown(id, each) for session in sessions for id, each in stored.grants_of(session).items()]
    return sorted(found, key=lambda grant: grant.expires_at)


def revoke(sessions: Iterable[SessionFolder], id: str) -> list[Grant]:
    """The grants with this id, which several sessions may have; or with `all`, every one."""
    revoked = []
    for session in sessions:
        for whole_id, each in stored.grants_of(session).items():
            if id in ("all", whole_id[:_DIGITS]):
                stored.revoke(session, whole_id)
                revoked.append(_shown(whole_id, each))
    if not revoked and id != "all":
        raise InputError(f"there is no grant {id!r}; see `subagent grants`")
    return revoked


def _shown(id: str, grant: stored.StoredGrant) -> Grant:
    return Grant(id[:_DIGITS], grant.session, grant.folder, grant.only_in_worktrees, grant.call, moment(grant.expires))
