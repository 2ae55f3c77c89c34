"""Telling the sandbox's refusals from other errors, so that a model does not try for ever."""

import os
import re
from collections.abc import Callable, Iterator

_WRITE = r"[:\]] (?:[Rr]ead-only file system|Device or resource busy|resource busy or locked|EROFS\b)"
_NETWORK = r"[Nn]etwork is unreachable|(?:connect|getaddrinfo) E(?:NETUNREACH|AI_AGAIN)|not resolve host|in name resol"
_MISSING = r"[Nn]o such file or directory|[Nn]ot found|[Nn]ot a directory|[Pp]ermission denied|ENOENT|does not exist"


def reasons(output: str, sees: Callable[[str], bool]) -> Iterator[str]:
    """Whether a path exists outside is not told."""
    if re.search(_WRITE, output):
        yield "only its own folder and /tmp can be written, and not git's files, submodules or folders on PATH there"
    if re.search(_NETWORK, output):
        yield "the sandbox has no network, except its own loopback and the hosts that its HTTP proxy allows"
    lines = "\n".join(line for line in output.splitlines() if re.search(_MISSING, line))
    paths = (os.path.normpath(each) for each in re.findall(r"(?<![\w.:/-])/\w[^\s'\"`:,’]*", lines)[:20])
    if path := next((each for each in paths if not sees(each)), None):
        yield f"{path} is outside the sandbox, which hides all but the system, toolchains and its own folder"
