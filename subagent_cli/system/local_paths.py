"""Taking this machine's paths out of text that other people will read."""

import os
import re
from collections.abc import Sequence

_PART = r"[^\s/`'\":,;()<>|]+"
_PATH = re.compile(rf"(?P<url>\w+://[^/\s]\S*)|(file://)?(?P<path>~?(/{_PART})+)/?")
_MORE = re.compile(rf"( {_PART})+(/{_PART})*")


def from_the_top(text: str, roots: Sequence[str]) -> str:
    """Paths in these folders are given from there."""
    inside = re.compile(f"({'|'.join(roots)})(/|(?![\\w-]))")
    return inside.sub(lambda found: "" if found[0].endswith("/") else ".", text)


def without_local_paths(text: str, home: str, *, only_home: bool = False) -> str:
    """Of each, only the file's name is left. With `only_home`, paths such as /etc/hosts and ~/.config stay."""
    done, place = "", 0
    while found := _PATH.search(text, place):
        end = found.end()
        if found["path"]:
            end = _with_spaces(text, found.start("path"), found.end("path"), home)
        path = text[found.start("path") : end] if found["path"] else ""
        is_glued = bool(re.match(r"[\w.*)}-]", text[found.start() - 1 : found.start()]))
        is_home = f"{path}/".startswith(f"{home}/") or (path.startswith("~") and not only_home)
        if is_home or (path and not only_home and _is_local(path, is_glued=is_glued)):
            done += text[place : found.start()] + ("~" if path == home else os.path.basename(path))
        else:
            done += text[place:end]
        place = end
    return done + text[place:]


def _with_spaces(text: str, start: int, end: int, home: str) -> int:
    """Where the path ends, if it has a folder with a space in its name."""
    while more := _MORE.match(text, end):
        longer = text[start:end] + more[0].partition("/")[0]
        if not ("/" in more[0] and os.path.isdir(re.sub("^~", lambda _: home, longer))):
            break
        end = more.end()
    return end


def _is_local(path: str, *, is_glued: bool) -> bool:
    """What follows a word, as in `-L/opt/lib`, may as well be the end of a relative path, and so must exist."""
    parts = path.split("/")
    return len(parts) > 2 and parts[1] != "dev" and os.path.exists("/".join(parts[: 3 if is_glued else 2]))
