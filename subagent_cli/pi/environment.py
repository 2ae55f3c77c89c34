"""The environment of a child's Pi, and how that of its tools differs."""

import os
import sys
from collections.abc import Mapping

from ..core.settings import Settings
from ..store.paths import RunFolder
from ..system.git import LOCATING_VARIABLES

# These say who the caller is: its session, its agent, or its pane. A child must not take them for its own.
_IDENTITY = {
    *("SUBAGENT_SESSION", "SUBAGENT_ORIGIN", "SUBAGENT_ANSWER", "SUBAGENT_ITEM", "OSC7577_TOKEN"),
    *("PI_SESSION_ID", "PI_SESSION_FILE", "PI_PROVIDER", "PI_MODEL", "PI_REASONING_LEVEL"),
    *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_CODE_ENTRYPOINT"),
    *("CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_SSE_PORT"),
    *("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CURSOR_AGENT", "CURSOR_TRACE_ID", "GEMINI_CLI"),
    *("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS"),
    *("CLAUDE_CODE_TASK_LIST_ID", "OPENCODE", "OPENCODE_PID"),
    *("STY", "WINDOW", "WINDOWID", "TERM_SESSION_ID", "ITERM_SESSION_ID", "WT_SESSION", "TILIX_ID", "TERMINATOR_UUID"),
    *("ZELLIJ", "ZELLIJ_PANE_ID", "ZELLIJ_SESSION_NAME", "WEZTERM_PANE", "WEZTERM_UNIX_SOCKET"),
    *("KITTY_WINDOW_ID", "KITTY_PID", "KITTY_LISTEN_ON", "ALACRITTY_WINDOW_ID", "ALACRITTY_SOCKET"),
    *("NVIM", "NVIM_LISTEN_ADDRESS", "INSIDE_EMACS", "VSCODE_IPC_HOOK_CLI", "SSH_TTY", "GPG_TTY"),
}
_IDENTITY_PREFIXES = ("CLAUDE_CODE_MESSAGING_", "CMUX_", "HERDR_", "KONSOLE_DBUS_", "GNOME_TERMINAL_", "VSCODE_GIT_")

# Nobody is there to edit, page or type a password. An empty GIT_ASKPASS also outranks `core.askPass`.
_UNATTENDED = {
    **dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GH_EDITOR", "HGEDITOR", "JJ_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("GIT_ASKPASS", "SSH_ASKPASS", "SUDO_ASKPASS", "AWS_PAGER"), ""),
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
}
# Pi itself keeps these two, for a visitor who wants to write a message in their editor.
TOOL_CHANGES: Mapping[str, str | None] = {"EDITOR": "true", "VISUAL": "true"}


def unattended(inherited: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, for something that has no pane and nobody to ask."""
    names = (name for name in inherited if name not in _IDENTITY and not name.startswith(_IDENTITY_PREFIXES))
    # Without its own, each program falls back on EDITOR or PAGER.
    return {name: inherited[name] for name in names if not name.endswith(("_EDITOR", "_PAGER"))} | _UNATTENDED


def pi_environment(run: RunFolder, settings: Settings, inherited: Mapping[str, str]) -> dict[str, str]:
    kept = changed(unattended(inherited), dict.fromkeys(LOCATING_VARIABLES if settings.worktree else ()))
    if settings.trusted_as:
        kept["SUBAGENT_ORIGIN"] = settings.trusted_as
    if settings.item is not None:
        kept["SUBAGENT_ITEM"] = settings.item
    if settings.family.depth > 1:  # It must find `subagent`.
        kept["PATH"] = os.pathsep.join([kept.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    return {**kept, "PWD": settings.cwd, "SUBAGENT_RUN_FOLDER": run.path}


def changed(environment: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """None removes a variable."""
    return {name: value for name, value in {**environment, **changes}.items() if value is not None}
