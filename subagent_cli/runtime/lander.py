"""Starting the process that lands a plan's runs. It waits for any other, does what is due, and leaves."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence

from ..store.files import open_private, storing
from ..store.paths import SessionFolder
from ..store.plans import StoredPlan
from ..system.processes import LANDER_MODULE


def start_lander(
    session: SessionFolder,
    plan: StoredPlan,
    environment: Mapping[str, str],
    umask: int = -1,
    keeps_open: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-E", "-P", "-m", LANDER_MODULE, session.home.path, plan.name]
    with storing(session.landing_log), open(open_private(session.landing_log, os.O_WRONLY | os.O_APPEND), "w") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            umask=umask,
            cwd="/",
            pass_fds=keeps_open,
            start_new_session=True,
        )
