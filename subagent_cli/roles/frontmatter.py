"""The `---` block of a role file. It is often not YAML, so it is read line by line; where it is, this agrees.

Values stay text, or lists of text.
"""

import re
from collections.abc import Collection

Value = str | list[str]

_KEY = re.compile(r"""(["']?)([A-Za-z_][\w.-]*)\1[ \t]*:(.*)""")
_INDENTED_TOOLS = re.compile(r"(?i)[ \t]+\w*[-_]?tools:\s")
_PROSE = ("Check", "Goal", "Schema", "Setup")  # With a capital, these start a sentence.
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'"""
_ESCAPE = re.compile(r"(?s)\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|\n[ \t]*|.)|[ \t]*(?:\n[ \t]*)+")
_ESCAPES = dict(zip('0abtnvfre "/\\N_LP', '\0\a\b\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True))


def plain_key(key: str) -> str:
    """`maxTurns`, `max_turns` and `max-turns` are one key."""
    return re.sub("[-_]", "", key).lower()


def split(text: str) -> tuple[list[str], str]:
    """The lines of the block, and the body."""
    found = re.match(r"(?ms)\s*^---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.sub("\r\n?", "\n", text))
    if not found:
        raise ValueError("the file must start with a block between two `---` lines")
    return found[1].split("\n")[:-1], found[2].strip()


def read_block(lines: list[str], known: Collection[str], tables: Collection[str] = ()) -> dict[str, Value]:
    """The values of the `known` keys, by their `plain_key`. Those of `tables` stay as they are written."""
    values: dict[str, Value] = {}
    for key, first, rest in _entries(lines, known):
        if key in values:
            raise ValueError(f"{key} is given twice")
        if first.strip()[:1] not in "|>\"'#" and any(map(_INDENTED_TOOLS.match, rest)):
            raise ValueError(f"a `tools` line is indented, and so would be part of {key}")
        if key in tables:
            values[key] = "\n".join([first, *rest]).rstrip()
        elif key in known:
            values[key] = _value(key, first.strip(" \t"), rest)
    return values


def _entries(lines: list[str], known: Collection[str]) -> list[tuple[str, str, list[str]]]:
    """Each key, with the rest of its line and the lines that continue it."""
    entries: list[tuple[str, str, list[str]]] = []
    loose = False  # The description has run on over unindented lines, where `user: …` is prose.
    in_example = False
    margin = next((len(line) - len(line.lstrip(" ")) for line in lines if line.strip()[:1] not in ("", "#")), 0)
    for number, line in enumerate(lines, 2):
        line = line.removeprefix(" " * margin)
        current = entries[-1] if entries else ("", "", [])
        found = _KEY.fullmatch(line)
        key = plain_key(found[2]) if found else ""
        is_known = key in known and not line.startswith(_PROSE)
        if found and not in_example and (is_known or (not loose and found[3][:1] in ("", " ", "\t"))):
            key = key if is_known else f"({found[2]})"
            entries.append((key, found[3], []))
            loose = in_example = False
        elif not line.strip() or line[0] in " \t#" or (current[0] and re.match(r"-(\s|$)|[\]}]", line)):
            current[2].append(line)
        elif next((each[0] for each in reversed(entries) if each[0] in known), None) == "description":
            while entries[-1][0] != "description":  # What looked like unknown keys was prose too.
                key, first, rest = entries.pop()
                entries[-1][2].extend([f"{key[1:-1]}:{first}", *rest])
            entries[-1][2].append(line)
            loose = True
        else:
            raise ValueError(f"line {number} is not `key: value`: {line[:40]!r}")
        if tags := re.findall("</?example>", line):
            later = re.search("</?example>", "\n".join(lines[number - 1 :]))
            in_example = tags[-1] == "<example>" and later is not None and later[0] == "</example>"
    return entries


def _value(key: str, first: str, rest: list[str]) -> Value:
    if header := re.fullmatch(r"([|>])[-+]?([1-9]?)[-+]?([ \t]+#.*)?", first):
        return _block(rest, int(header[2] or 0), folded=header[1] == ">")
    text = "\n".join([first, *rest])
    if quoted := re.fullmatch(rf"(?s)(?:\s|#[^\n]*\n)*({_QUOTED})(?:\s|#[^\n]*+)*", text):
        return _unquote(quoted[1])
    if key == "description":
        return _fold("\n".join([first, *(line for line in rest if not line.lstrip().startswith("#"))]).strip())
    text = re.sub(rf"(?s)(?<![^\s,\[])({_QUOTED})|(?<!\S)#[^\n]*", lambda found: found[1] or "", text).strip(" \t\n")
    if text.startswith("["):
        if not text.endswith("]"):
            raise ValueError(f"{key}: the list has no closing `]`")
        return [_scalar(item) for item in re.findall(rf"(?s)\s*({_QUOTED}|(?:\([^)]*\)|[^,])+),?", text[1:-1].strip())]
    if re.match(r"-(\s|$)", text):
        indent = next((len(line) - len(line.lstrip()) for line in rest if line.lstrip().startswith("-")), 0)
        items = re.split(rf"(?m)^[ \t]{{0,{indent}}}-(?=\s|$)", "\n".join([first, *rest]))[1:]
        return [_item([line.removeprefix(" " * indent) for line in item.split("\n")]) for item in items]
    return _fold(text)


def _item(lines: list[str]) -> str:
    value = _value("an item", lines[0].strip(" \t"), lines[1:])
    if not isinstance(value, str):
        raise ValueError("a list cannot hold a list")
    return value


def _scalar(text: str) -> str:
    text = text.strip(" \t\n")
    return _unquote(text) if re.fullmatch(f"(?s){_QUOTED}", text) else _fold(text)


def _fold(text: str) -> str:
    """A single line break is a space, and each further one is kept."""
    return re.sub(r"[ \t]*(?:\n[ \t]*)+", lambda found: "\n" * (found[0].count("\n") - 1) or " ", text)


def _unquote(text: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        if not (code := found[1]):
            return _fold(found[0])
        if code[0] == "\n":
            return ""
        return chr(int(code[1:], 16)) if code[1:] else _ESCAPES.get(code, found[0])

    return _fold(text[1:-1]).replace("''", "'") if text[0] == "'" else _ESCAPE.sub(unescape, text[1:-1])


def _block(lines: list[str], indent: int, *, folded: bool) -> str:
    indent = indent or next((len(line) - len(line.lstrip(" ")) for line in lines if line.strip(" ")), 0)
    text = "\n".join(line.removeprefix(" " * indent) for line in lines if not (indent and line.startswith("#")))
    if folded:  # Lines that are indented further keep their breaks.
        text = re.sub(r"(?m)^([^ \t\n].*)\n(\n*)(?=[^ \t\n])", lambda found: found[1] + (found[2] or " "), text)
    return text.strip("\n")
