"""The `subagent` command. It parses, calls the library and prints; nothing else prints."""

import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

import typer

from ..core.errors import SubagentError
from ..store.files import MANY_FILES, allow_many_files
from ..system.processes import end_own
from . import app, output


def main() -> NoReturn:
    output.prepare()
    allow_many_files(MANY_FILES)  # Following a run takes a descriptor.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores one.
            signal.signal(number, _end)
    try:
        status = _run()
        sys.stdout.flush()
    except BrokenPipeError:
        status = 1
    except OSError as error:
        output.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        status = 1
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(status)  # An orderly end of the interpreter takes longer than passing an answer on.


def _end(number: int, _: object) -> None:
    """The runs go on. What the command itself has started, such as git, ends with it."""
    signal.signal(number, signal.SIG_DFL)
    end_own(patience=1.0)
    os.kill(os.getpid(), number)


def _run() -> int:
    try:
        return app.run(sys.argv[1:])
    except SubagentError as error:
        output.error(str(error))
        return output.exit_status(error)
    except UnicodeEncodeError as error:
        output.error(
            f"{error.object!r} cannot be written in {error.encoding}; use a UTF-8 locale, such as LANG=C.UTF-8"
        )
        return 2
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        output.error(f"{error.format_message()}\nSee `{context.command_path if context else 'subagent'} --help`.")
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except SystemExit as request:
        return 1 if isinstance(request.code, str) else request.code or 0
