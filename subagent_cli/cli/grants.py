"""`subagent grants`."""

from ..api.session import Session
from . import output
from .parameters import Json, SessionName, option
from .tables import table


def grants_command(
    revoke: str | None = option("ID", "Revoke this grant, or with `all`, every one."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """List or revoke the calls that `approve --remember` has allowed.

    \b
    Example:
      subagent grants --revoke all
    """
    owner = Session(session)
    everywhere = not owner.is_named
    grants = owner.grants(all_sessions=everywhere) if revoke is None else owner.revoke(revoke, all_sessions=everywhere)
    if as_json:
        output.emit(grants)
    elif not grants:
        output.hint("There is no grant.")
    elif revoke:
        for grant in grants:
            output.result(f"{grant.id} revoked")
    else:
        rows = []
        for grant in grants:
            where = f"worktrees of {grant.folder}" if grant.only_in_worktrees else grant.folder
            rows.append([grant.id, grant.session, grant.expires_at, where, grant.call])
        table(["GRANT", "SESSION", "EXPIRES", "FOLDER", "CALL"], rows)
