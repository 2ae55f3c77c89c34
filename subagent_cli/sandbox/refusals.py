"""Telling the sandbox's refusals from other errors, so that a model does not try for ever."""

import os
import re
from collections.abc import Callable, Iterator

_WRITE = r"Read-only file system|EROFS|Device or resource busy|EBUSY"
_NETWORK = r"Network is unreachable|ENETUNREACH|EAI_AGAIN|[Cc]ould not resolve host|failure in name resolution"
_MISSING = r"No such file or directory|ENOENT|[Nn]ot found|[Nn]ot a directory|Permission denied|EACCES|does not exist"


def reasons(output: str, sees: Callable[[str], bool]) -> Iterator[str]:
    """Whether a path exists outside is not told."""
    if re.search(_WRITE, output):
        yield "the sandbox lets only its own folder and /tmp be written, and not git's own files there"
    if re.search(_NETWORK, output):
        yield "the sandbox has no network, but for its own loopback and the hosts that its HTTP proxy allows"
    lines = "\n".join(line for line in output.splitlines() if re.search(_MISSING, line))
    paths = (os.path.normpath(each) for each in re.findall(r"(?<![\w.:/-])/\w[^\s'\"`:,’]*", lines)[:20])
    if path := next((each for each in paths if not sees(each)), None):
        yield f"{path} is outside the sandbox, which hides all but the system, toolchains and its own folder"
