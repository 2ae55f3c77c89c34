"""Finding bubblewrap, and making sure that it works here."""

import subprocess
import sys

from ..core.errors import InputError
from ..system.caller import Caller

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--new-session", "--die-with-parent"),
)
_INSTALL = "install bubblewrap 0.8 or newer, with `apt install bubblewrap` or from conda-forge"
_UNBLOCK = (
    "let {path} make user namespaces. On Ubuntu 24.04 that takes an AppArmor profile: as root, write "
    '`abi <abi/4.0>, profile bwrap "{path}" flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, '
    "and run `apparmor_parser -r /etc/apparmor.d/bwrap`. A container needs a seccomp profile that allows them"
)


class NoSandboxError(InputError):
    """Nothing can be confined here."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"cannot start a sandbox, since {cause}; {fix}")
        self.cause, self.fix = cause, fix


def find_engine(caller: Caller) -> str:
    if sys.platform != "linux":
        system = "macOS" if sys.platform == "darwin" else sys.platform
        raise NoSandboxError(f"sandboxing needs Linux, and this is {system}", "run subagent in a Linux virtual machine")
    if not (path := caller.which("bwrap")):
        raise NoSandboxError("bubblewrap (bwrap) was not found", _INSTALL)
    return path


def try_engine(path: str) -> None:
    command = [path, *ISOLATION, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", "echo $$"]
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, cwd="/", timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoSandboxError(f"{path} does not run: {error}", _INSTALL) from None
    if result.stdout != b"2\n":  # The first process of a sandbox is bubblewrap's own.
        words = " ".join(result.stderr.decode(errors="replace").split())[-300:] or "it did not confine anything"
        fix = _INSTALL if "Unknown option" in words else _UNBLOCK.format(path=path)
        raise NoSandboxError(f"{path} failed: {words}", fix)
