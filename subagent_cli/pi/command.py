"""How a child's Pi is started, and what Pi must be."""

import os

from ..core.decisions import ASK_TOOL, GOAL_TOOL
from ..core.errors import InputError
from ..core.settings import Settings
from ..store.files import replace_file
from ..store.paths import RunFolder
from ..system.caller import Caller

OLDEST_PI = (1, 3)
INSTALL_PI = "npm install -g @earendil-works/pi-coding-agent"

PACKAGE_SOURCES = ("builtin:", "npm:", "git:", "https://", "ssh://")
SKILL = os.path.join(os.path.dirname(os.path.dirname(__file__)), "skill", "SKILL.md")


def arguments(run: RunFolder, settings: Settings, bridge: str) -> list[str]:
    command = [settings.pi, "--session", run.transcript, "-e", f"{bridge}/subagent-bridge.ts"]
    for extension in dict.fromkeys([*settings.all_mandatory, *settings.resources.extensions]):
        command += ["-e", extension]
    for skill in [
        *(each for each in settings.resources.skills or () if "/" in each),
        *([SKILL] if settings.family.depth > 1 else []),
    ]:
        command += ["--skill", skill]
    values = {
        "--provider": settings.models.provider,
        "--model": settings.models.model,
        "--thinking": settings.models.thinking,
    }
    for flag, value in values.items():
        if value:
            command += [flag, value]
    switches = {
        "--no-extensions": settings.resources.no_extensions,
        "--no-skills": settings.resources.no_skills,
        "--no-prompt-templates": settings.resources.no_prompt_templates,
        "--no-context-files": settings.resources.no_context_files or settings.sandbox,
        "--no-mcp": settings.resources.no_mcp
        or (settings.sandbox and "mcp__" not in ",".join(settings.access.tools or ())),
        "--no-approve": settings.sandbox,
    }
    return (
        command
        + [flag for flag, on in switches.items() if on]
        + _tool_arguments(settings)
        + _system_prompt(run, settings)
    )


def _tool_arguments(settings: Settings) -> list[str]:
    command, denied = [], [name for name in settings.access.exclude_tools if name != "*"]
    tools = (
        ("read", "bash", "edit", "write")
        if settings.sandbox and settings.access.tools is None
        else settings.access.tools
    )
    if tools is not None:
        # The bridge registers the goal's tool only once there is a goal.
        command = ["--tools", ",".join([*tools, GOAL_TOOL, *[ASK_TOOL] * settings.access.can_ask])]
        # Pi applies --tools to MCP tools only if the list names one.
        if not any(tool.startswith("mcp__") for tool in tools):
            denied.append("mcp__*")
    return command + (["--exclude-tools", ",".join(denied)] if denied else [])


def _system_prompt(run: RunFolder, settings: Settings) -> list[str]:
    """Pi guesses whether a prompt is text or a path, so it is written to a file."""
    parts = [
        settings.config.base_prompt,
        settings.resources.instructions if settings.resources.replace_prompt else None,
    ]
    if not any(parts):
        return []
    replace_file(path := f"{run.path}/system-prompt.md", "\n\n".join(filter(None, parts)).encode(), durable=False)
    return ["--system-prompt", path]


def agent_folder(caller: Caller) -> str:
    """Where the user's Pi keeps its settings."""
    return caller.locate(caller.env.get("PI_CODING_AGENT_DIR") or "~/.pi/agent")


def find_pi(caller: Caller, command: str) -> str:
    if (path := caller.which(command)) is None:
        raise InputError(f"Pi was not found as {command!r}; install it with `{INSTALL_PI}`, or set SUBAGENT_PI")
    return path


def inherited_model(caller: Caller) -> tuple[str | None, str | None, str | None]:
    """The provider, model and thinking level of the Pi whose bash tool is calling."""
    provider, model, thinking = (
        caller.env.get(f"PI_{name}") or None for name in ("PROVIDER", "MODEL", "REASONING_LEVEL")
    )
    return provider if model else None, model, thinking
