"""Private files that are whole or absent."""

import errno
import fcntl
import os
import resource
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ..core.errors import InputError, StorageError

MIB = 1 << 20
DEEPEST = 100
_SYNCS = 16
_PROBE = 1 << 16
MANY_FILES = 1 << 16
TOO_MANY_FILES = "this process has too many files open; raise its limit, as with `ulimit -n 10240`"


def make_folder(path: str) -> None:
    """Like `mkdir -p`, with mode 0700 at every level that it creates."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


def entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_folder(path: str) -> None:
    """Delete all of it, read-only folders included, or raise."""
    import shutil  # It would add to the memory of every worker.

    shutil.rmtree(path, ignore_errors=True)
    if not os.path.lexists(path):
        return
    try:
        os.chmod(path, 0o700)
        for folder, names, _ in os.walk(path):
            for inner in (f"{folder}/{name}" for name in names if not os.path.islink(f"{folder}/{name}")):
                os.chmod(inner, 0o700)
        shutil.rmtree(path)
    except OSError as error:
        if os.path.lexists(path):
            raise StorageError(f"cannot delete all of {path}: {error.filename}: {error.strerror}") from error


def open_private(path: str, flags: int = os.O_RDWR) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def read_input(path: str, limit: int) -> bytes:
    """A file that the user named, which may be a pipe, and so has no size to ask for."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except IsADirectoryError:
        raise InputError(f"{path} is a folder, not a file") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is over the limit of {limit // MIB} MiB")
    return data


def decode_text(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text (at byte {error.start}); save it as UTF-8") from None


def read_text(path: str, limit: int = MIB) -> str:
    return decode_text(read_input(path, limit), path)


def check_depth(value: object, source: str) -> None:
    level = [value]
    for _ in range(DEEPEST + 1):
        groups = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [item for group in groups for item in group]
    if level:
        raise too_deep(source)


def too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested deeper than the limit of {DEEPEST} levels")


def replace_file(path: str, data: bytes, *, durable: bool = True, draft: str | None = None) -> None:
    """Swap in new content. The caller keeps other writers of this path away, or gives each its own draft."""
    draft = draft or f"{path}.new"
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                flush(file.fileno())
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def sync(path: str) -> None:
    """Put a file's content, or a folder's entries, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def flush(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache. Some file systems there can do no more."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def sync_all(paths: Sequence[str]) -> None:
    """A file system commits the syncs that wait together as one."""
    if len(paths) <= _SYNCS:
        for path in paths:
            sync(path)
        return
    from concurrent.futures import ThreadPoolExecutor  # A single spawn has no use for it.

    with ThreadPoolExecutor(_SYNCS) as pool:
        list(pool.map(sync, paths))


@contextmanager
def storing(path: str) -> Iterator[None]:
    """Report a failure to write, such as a full disk, as a `StorageError`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write to {path}: {error.strerror or error}") from error


def check_room(folder: str) -> None:
    """Raise if its disk is full, or the user's quota there is. Call it after a failure that gives no cause."""
    try:
        replace_file(f"{folder}/probe", bytes(_PROBE), durable=False, draft=f"{folder}/probe.{os.getpid()}")
        remove(f"{folder}/probe")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageError(f"the disk is full: cannot write to {folder}: {error.strerror}") from error


def allow_many_files(wanted: int) -> int:
    """Returns how many may now be open. macOS starts a program with 256, and refuses more than 10,240."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for limit in [each for each in (wanted, 10240) if 0 <= soft < each]:
        most = limit if hard < 0 else min(limit, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
            return most
    return wanted if soft < 0 else soft


@contextmanager
def enough_files() -> Iterator[None]:
    """Report too many open files clearly. We do not raise the limit of a program that uses the library."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EMFILE:
            raise
        raise StorageError(TOO_MANY_FILES) from error
