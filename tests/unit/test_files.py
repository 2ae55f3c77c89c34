import errno
import fcntl
import os
from pathlib import Path

import pytest

from subagent_cli.store import files


@pytest.mark.parametrize(("error", "calls"), [(None, ["full"]), (errno.ENOTSUP, ["full", "plain"])])
def test_where_the_system_can_empty_the_drives_cache_a_sync_does(tmp_path, monkeypatch, error, calls):
    def control(_, command):
        made.append({51: "full"}[command])
        if error:
            raise OSError(error, "")

    made = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: made.append("plain"))
    files.replace_file(f"{tmp_path}/file", b"")
    assert made == calls
    users = [path.name for path in Path(files.__file__).parents[1].rglob("*.py") if "os.fsync" in path.read_text()]
    assert users == ["files.py"]
