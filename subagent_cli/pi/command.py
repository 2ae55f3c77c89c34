"""How a child's Pi is started, and what Pi must be."""

import os
import re
from collections.abc import Mapping

from ..store.paths import RunFolder
from ..store.settings import Settings

THINKING_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
OLDEST_PI = (1, 3)
INSTALL_PI = "npm install -g @earendil-works/pi-coding-agent"

BRIDGE = os.path.join(os.path.dirname(__file__), "bridge", "subagent-bridge.ts")

# These describe the parent, and a child must not take them for its own.
_PARENT_VARIABLES = (
    "SUBAGENT_SESSION",
    "PI_SESSION_ID",
    "PI_SESSION_FILE",
    "PI_PROVIDER",
    "PI_MODEL",
    "PI_REASONING_LEVEL",
    "OSC7577_TOKEN",
)


def version_of(text: str) -> tuple[int, ...]:
    """The first dotted number in a program's words about itself."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def arguments(run: RunFolder, settings: Settings) -> list[str]:
    command = [settings.pi, "--session", run.transcript, "-e", BRIDGE]
    for extension in settings.extensions:
        command += ["-e", extension]
    values = {"--provider": settings.provider, "--model": settings.model, "--thinking": settings.thinking}
    for flag, value in values.items():
        if value:
            command += [flag, value]
    switches = {
        "--no-extensions": settings.no_extensions,
        "--no-skills": settings.no_skills,
        "--no-prompt-templates": settings.no_prompt_templates,
        "--no-context-files": settings.no_context_files,
        "--no-mcp": settings.no_mcp,
    }
    return command + [flag for flag, on in switches.items() if on] + _tool_arguments(settings)


def _tool_arguments(settings: Settings) -> list[str]:
    if settings.tools is None:
        return []
    command = ["--tools", ",".join(settings.tools)] if settings.tools else ["--no-tools"]
    # Pi applies --tools to MCP tools only if the list names one.
    if not any(tool.startswith("mcp__") for tool in settings.tools):
        command += ["--exclude-tools", "mcp__*"]
    return command


def environment(run: RunFolder, settings: Settings, inherited: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in inherited.items() if name not in _PARENT_VARIABLES}
    return {**kept, "PWD": settings.cwd, "SUBAGENT_RUN": run.handle, "SUBAGENT_RUN_FOLDER": run.path}


def agent_folder() -> str:
    """Where the user's Pi keeps its settings."""
    return os.path.abspath(os.path.expanduser(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"))
