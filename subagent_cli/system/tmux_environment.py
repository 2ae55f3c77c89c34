"""Which variables tmux gets. A server hands its own to every later session, so we start one without the user's keys.

The user's later sessions on such a server are given the variables of the shell in which `tmux new` is typed.
"""

from collections.abc import Mapping

from ..core.values import version_of

MARK = "SUBAGENT_STARTED_TMUX"
"""A server has this if we have started it, until `sharing` has been carried out."""
_HARMLESS = {
    "COLORTERM", "DISPLAY", "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TERMINFO", "TERMINFO_DIRS",
    "TMPDIR", "TMUX", "TMUX_TMPDIR", "TZ", "USER", "WAYLAND_DISPLAY",
}  # fmt: skip
_MATCHES_ALL = (3, 4)  # Before this version, a pattern in `update-environment` takes only its first match.
_FREE_INDEX = 7400
# The client that asks for a session waits for this, which adds the names of all clients' variables to the list.
_LIST_NAMES = (
    'tmux set -g update-environment "$({ tmux show -gv update-environment; '
    'for client in $(grep -lxs "tmux: client" /proc/[0-9]*/comm); '
    r'do cut -z -d= -f1 "${client%comm}environ"; done; } | tr "\0" "\n" | sort -u | tr "\n" " ")"'
)


def harmless(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name in _HARMLESS or name[:3] in ("LC_", "XDG")} | {MARK: "1"}


def sharing(version: str, session: str, updated: str) -> list[str]:
    """The commands for a server that we have started with this session. `updated` is its `update-environment`.

    tmux also uses that list when a client attaches, so each session gets the old one back once it is made.
    """
    commands = [
        ["set-environment", "-gu", MARK],
        ["set", "-g", "@subagent-updated", updated],
        ["set", "-t", f"={session}:", "update-environment", updated],
        ["set-hook", "-g", f"session-created[{_FREE_INDEX}]", "set -F update-environment '#{@subagent-updated}'"],
        ["set", "-g", f"update-environment[{_FREE_INDEX}]", "*"],
    ]
    if version_of(version) < _MATCHES_ALL:
        for index, name in enumerate(("new", "new-session"), _FREE_INDEX):
            alias = f"{name}=run-shell '{{ {_LIST_NAMES}; }} 2>/dev/null; true' ; new-s"
            commands.append(["set", "-s", f"command-alias[{index}]", alias])
    return [word for command in commands for word in (*command, ";")]
