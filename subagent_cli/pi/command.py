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
    resources, models = settings.resources, settings.models
    command = [settings.pi, "--session", run.transcript, "-e", f"{bridge}/subagent-bridge.ts"]
    for extension in dict.fromkeys([*settings.all_mandatory, *resources.extensions]):
        command += ["-e", extension]
    for skill in resources.skills or ():
        if "/" in skill:
            command += ["--skill", skill]
    if settings.family.depth > 1:
        command += ["--skill", SKILL]
    for flag, value in (("--provider", models.provider), ("--model", models.model), ("--thinking", models.thinking)):
        if value:
            command += [flag, value]
    has_mcp_tools = "mcp__" in ",".join(settings.access.tools or ())
    switches = {
        "--no-extensions": resources.no_extensions,
        "--no-skills": resources.no_skills,
        "--no-prompt-templates": resources.no_prompt_templates,
        "--no-context-files": resources.no_context_files or resources.distrusts_project or settings.sandbox,
        "--no-mcp": resources.no_mcp or (settings.sandbox and not has_mcp_tools),
        "--no-approve": settings.sandbox or resources.distrusts_project,
    }
    command += [flag for flag, is_on in switches.items() if is_on]
    return command + _tool_arguments(settings) + _system_prompt(run, settings)


def _tool_arguments(settings: Settings) -> list[str]:
    tools, denied = settings.access.tools, [name for name in settings.access.exclude_tools if name != "*"]
    if settings.sandbox and tools is None:
        tools = ("read", "bash", "edit", "write")
    command = []
    if tools is not None:
        # The bridge registers the goal's tool only once there is a goal.
        own = [GOAL_TOOL, ASK_TOOL] if settings.access.can_ask else [GOAL_TOOL]
        command = ["--tools", ",".join([*tools, *own])]
        # Pi applies --tools to MCP tools only if the list names one.
        if not any(tool.startswith("mcp__") for tool in tools):
            denied.append("mcp__*")
    return command + (["--exclude-tools", ",".join(denied)] if denied else [])


def _system_prompt(run: RunFolder, settings: Settings) -> list[str]:
    """Pi guesses whether a prompt is text or a path, so it is written to a file."""
    parts = [settings.config.base_prompt, settings.resources.instructions if settings.resources.replace_prompt else ""]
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
    provider, model, thinking = map(caller.env.get, ("PI_PROVIDER", "PI_MODEL", "PI_REASONING_LEVEL"))
    return (provider or None, model, thinking or None) if model else (None, None, thinking or None)
