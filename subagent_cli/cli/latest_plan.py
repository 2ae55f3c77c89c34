"""The session that a command on a whole plan means."""

from ..api.session import Session
from ..store.plans import plans_of
from ..store.settings import readable
from . import output


def session_or_plan(name: str | None, *, names_it: bool = True) -> Session:
    """If no session is named, that of the latest plan of this repository or folder."""
    if (session := Session(name)).is_named or not (plan := session.latest_plan()):
        return session
    stored = plans_of(plan._folder)[0]
    if any(settings.created_at > stored.started_at for _, settings in readable(session._folder.runs())):
        output.warning("this leaves out the runs that were spawned since the plan; for those, add --session shell")
    if names_it:
        output.hint(f"This is the plan {output.with_tilde(stored.path)}, in the session {plan.name}.")
    return plan
