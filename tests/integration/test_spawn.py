import os
import shutil

import pytest
from support.images import png


def test_bad_input_creates_nothing(world, inproc):
    world.write("latin.txt", "café".encode("latin-1"))
    world.write("wide.txt", "text".encode("utf-16-le"))
    world.write("big.txt", b"x" * (4 * 2**20 + 1))
    world.write("big.png", png() + b"x" * 20 * 2**20)
    world.write("cut.png", png()[:300])
    world.write("empty.txt", "")
    cases = [
        ([], "nothing to send"),
        ([" \n"], "empty"),
        (["--file", "empty.txt"], "empty.txt is empty"),
        (["x", "--file", "missing"], "missing: No such file"),
        (["x", "--file", "."], "is a folder"),
        (["x", "--file", "latin.txt"], "latin.txt is not UTF-8"),
        (["x", "--file", "wide.txt"], "wide.txt is not UTF-8"),
        ([b"caf\xe9"], "not UTF-8"),
        (["x", "--file", "big.txt"], "4 MiB"),
        (["x", "--file", "big.png"], "20 MiB"),
        (["x", "--file", "/dev/zero"], "over the limit"),
        (["x", "--file", "cut.png"], "cut.png is corrupt"),
        (["x", "--thinking", "hard"], "not a thinking level"),
        (["x", "--wait", "--timeout", "soon"], "not a duration"),
        (["x", "--name", "a\nb"], "one line"),
        (["x", "--name", "n" * 65], "64"),
        (["x", "--cwd", "missing"], "not a folder"),
        (["x", "--tools", "+read"], "plain tool names"),
        (["x", "--provider", "scripted"], "needs --model"),
        (["x", "-e", "missing.ts"], "missing.ts does not exist"),
        (["x", "--rm"], "needs --wait"),
        (["x", "--no-such"], "No such option"),
    ]
    for arguments, cause in cases:
        result = inproc.run("spawn", *arguments, status=2)
        assert cause in result.stderr
        assert result.stdout == ""
        assert len(result.stderr.splitlines()) <= 2
    assert "Pi was not found" in inproc.run("spawn", "x", env={"SUBAGENT_PI": "no-pi"}, status=2).stderr
    without_tmux = {"PATH": "/nowhere", "SUBAGENT_PI": shutil.which("pi")}
    assert "tmux was not found" in inproc.run("spawn", "x", env=without_tmux, status=2).stderr
    assert not world.state.exists()
    assert world.sessions() == []


def test_a_folder_whose_name_is_not_utf8_is_refused_at_once(world, inproc):
    try:
        os.mkdir(folder := os.fsencode(world.project) + b"/caf\xe9")
    except OSError:
        pytest.skip("this file system has no such names")
    assert "not UTF-8" in inproc.run("spawn", "x", cwd=folder, status=2).stderr
