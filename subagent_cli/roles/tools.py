"""Tool names as role files spell them."""

import re
from collections.abc import Sequence

_SPELLINGS = {"glob": "find", "multiedit": "edit", "list": "ls"} | {
    name: name for name in ("read", "bash", "edit", "write", "grep", "find", "ls")
}
_DEFAULTS = ("read", "bash", "edit", "write")
_EVERY, _NONE = {"*", "all"}, {"none", "false", "null", "~"}


def _names(entries: Sequence[str]) -> list[str]:
    """A comma or a space inside `Bash(git add:*)` does not end that name."""
    return [name.strip("\"'") for entry in entries for name in re.findall(r"(?:\([^)]*\)?|[^,\s])+", entry)]


def from_table(text: str) -> tuple[list[str], list[str]]:
    """OpenCode's `name: true|false`, which changes the defaults, as entries for `allowed` and for `denied`."""
    pair = r"""["']?([\w*.-]+)["']?\s*:\s*["']?(true|false)\b["']?"""
    if re.sub(f"(?i){pair}", "", text).strip("{}, \t\n"):
        raise ValueError("a table of tools must have `true` or `false` for each tool")
    table = {name: value.lower() == "true" for name, value in re.findall(f"(?i){pair}", text)}
    rest = table.pop("*", True)
    on, off = ([name for name, value in table.items() if value is wanted] for wanted in (True, False))
    if rest and not {"grep", "find", "ls"} & {_SPELLINGS.get(name.lower()) for name in on}:
        return ["*"], off  # Pi's defaults have all the others.
    return [*(_DEFAULTS if rest else ()), *on], off


def allowed(entries: Sequence[str]) -> tuple[list[str] | None, list[str]]:
    """Pi's names, or None for its defaults; and those dropped. One like `myTool` may be an extension's.

    A scoped name such as `Bash(git:*)` is dropped, since Pi could only give the whole tool.
    """
    names = [name for name in _names(entries) if name.lower() not in _NONE]
    if any(name[:1] in "!-" or name.lower() in ("except", "but") for name in names):
        raise ValueError("`tools` lists only what is allowed; put the exceptions in `exclude_tools`")
    if any(name.lower() in _EVERY for name in names):
        return None, []
    mapped = {
        name: _SPELLINGS.get(name.lower()) or (name if re.fullmatch(r"(?a)[a-z][\w-]*", name) else None)
        for name in names
    }
    return list(dict.fromkeys(filter(None, mapped.values()))), [name for name, tool in mapped.items() if not tool]


def denied(entries: Sequence[str]) -> list[str]:
    """Pi's names, or `*`. A scoped name denies the whole tool."""
    names = [name.partition("(")[0] for name in _names(entries) if name.lower() not in _NONE]
    names += [f"{name}__*" for name in names if name.startswith("mcp__") and name.count("__") == 1]  # A whole server.
    return list(dict.fromkeys("*" if name.lower() in _EVERY else _SPELLINGS.get(name.lower(), name) for name in names))
