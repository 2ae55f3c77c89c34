"""Other agents' ways for a role to forbid things. Each is honoured, or the role is refused."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from . import tools
from .frontmatter import Value

TABLES = ("permission", "permissions", "hooks")
"""The keys whose values are read as they are written."""
READ_ONLY_KEYS = {"permissionmode": "plan", "readonly": "true", "sandboxmode": "read-only"}
_VERDICTS = ("allow", "ask", "deny")
_IN_WORD = r"""(?:\([^)\n]*\)|:(?![\s{\["']|$)|[^\s{}\[\],:])+"""
# Quoted text, a comment, a bracket, a list's dash, a key's colon, or plain words.
_TOKEN = re.compile(
    rf""""[^"\n]*"|'[^'\n]*'|#.*|[{{}}\[\]]|-(?=\s)|:(?=[\s{{\["']|$)|{_IN_WORD}(?: +(?!#){_IN_WORD})*"""
)
# OpenCode's names that cover more than one tool.
_COVERED = {"edit": ("edit", "write"), "read": ("read", "grep")}


class Permissions(NamedTuple):
    denied: list[str]
    asked: list[str]
    is_read_only: bool
    warnings: list[str]


def read_permissions(values: Mapping[str, Value], *, is_sandboxed: bool) -> Permissions:
    """Pi can only give a whole tool, so the strictest rule for any use of it holds for all."""
    is_read_only = any(str(values.get(key, "")).lower() == word for key, word in READ_ONLY_KEYS.items())
    found = Permissions([], [], is_read_only, [])
    rules = [rule for key in TABLES[:2] for rule in _rules(key, str(values.get(key, "")))]
    named = {name.lower() for name, *_ in rules}
    for name, verdict, is_scoped in (rule for rule in rules if rule[1] != "allow"):
        if name == "external_directory":
            if not is_sandboxed:
                raise ValueError("only a sandbox can keep a child from other folders; add `sandbox: true`")
            continue
        if name == "*" and (verdict == "ask" or len(named) > 1):
            names = _others(named)
        else:
            names = list(_COVERED.get(name.lower(), tools.denied([name])))
        (found.denied if verdict == "deny" else found.asked).extend(names)
        if is_scoped:
            found.warnings.append(f"Pi cannot tell one use of {name} from another, so `{verdict}` holds for all")
    if hooks := str(values.get("hooks", "")):
        if re.search("PreToolUse|PermissionRequest", hooks):
            raise ValueError("subagent runs no `hooks`, so they would not guard the child; use `tools` instead")
        found.warnings.append("`hooks` is ignored by subagent")
    return found


def _others(named: set[str]) -> list[str]:
    """What `*` stands for beside the names that have a rule of their own."""
    own = {tool for name in named for tool in _COVERED.get(name, tools.denied([name]))}
    return [tool for tool in ("read", "bash", "edit", "write", "grep", "find", "ls", "mcp__*") if tool not in own]


def _rules(key: str, text: str) -> Iterator[tuple[str, str, bool]]:
    """Each tool's name with a verdict, and whether that is for only some uses of it.

    OpenCode writes `edit: deny` or `bash: {"git *": ask}`, and Claude Code `deny: [Edit, Bash(git:*)]`.
    """
    for keys, value in _leaves(text):
        if keys[:1] == ["defaultMode"]:
            yield from ((name, "deny", False) for name in ("edit", "bash") if value == "plan")
        elif keys and keys[0] in _VERDICTS:
            yield value.partition("(")[0], keys[0], "(" in value
        elif value.lower() in _VERDICTS:
            yield keys[0] if keys else "*", value.lower(), keys[1:] not in ([], ["*"])
        elif keys[:1] != ["additionalDirectories"]:
            raise ValueError(f"{key}: {value!r} is not one of {', '.join(_VERDICTS)}")


def _leaves(text: str) -> Iterator[tuple[list[str], str]]:
    """Each value of a table, with the keys that lead to it. It may be indented, in braces, or both."""
    path: list[tuple[int, str]] = []
    braces: list[int] = []
    tokens = [token for token in _TOKEN.finditer(text) if token[0][0] != "#"]
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        word = token[0]
        if word in "{[":
            braces.append(len(path))
        elif word in "}]":
            del path[braces.pop() if braces else 0 :]
        elif following and following[0] == ":":
            column = token.start() - text.rfind("\n", 0, token.start())
            path = path[: braces[-1]] if braces else [each for each in path if each[0] < column]
            path.append((column, word.strip("\"'")))
        elif word not in (":", "-"):
            yield [name for _, name in path], word.strip("\"'")
