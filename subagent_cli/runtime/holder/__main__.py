"""`python -m subagent_cli.runtime.holder LOCK SOCKET NUMBER SESSION_FOLDER`. The first two are descriptors."""

import os
import socket
import sys

from ...store.paths import RunFolder
from .holder import Holder


def main() -> None:
    if os.fork():  # Its code has loaded, which the worker waits to learn. From here on it is no child of the worker's.
        os._exit(0)
    session = RunFolder.at(f"{sys.argv[4]}/any").session
    Holder(session, int(sys.argv[3]), socket.socket(fileno=int(sys.argv[2]))).serve()


main()
