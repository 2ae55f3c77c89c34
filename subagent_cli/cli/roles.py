"""`subagent roles`."""

from ..api.session import Session
from ..core.calls import one_line
from . import output
from .parameters import Json, SessionName, option
from .tables import table


def roles_command(
    cwd: str | None = option("DIR", "List the roles of this folder, not the current one."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """List the roles for `spawn --role`, and where each comes from.

    \b
    Example:
      subagent roles --json | jq -r '.[].name'
    """
    roles = Session(session).roles(cwd)
    for role in roles:
        for problem in [role.error] if role.error else role.warnings:
            output.warning(problem)
    usable = [role for role in roles if role.enabled and not role.error]
    if as_json:
        hidden = ("enabled", "error")
        output.emit([{key: value for key, value in vars(role).items() if key not in hidden} for role in usable])
        return
    rows = []
    for role in usable:
        source = role.source if role.source == "built-in" else role.path
        tools = "default" if role.tools is None else ",".join(role.tools) or "none"
        rows.append([role.name, tools, source, role.replaces or "-", one_line(role.description, 80)])
    table(["ROLE", "TOOLS", "SOURCE", "REPLACES", "DESCRIPTION"], rows)
