import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")
# A suite that was started in the background would hand its ignoring of Ctrl-C on to the commands.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("support")

from support.shop import Shop  # noqa: E402
from support.world import World  # noqa: E402

collect_ignore = [] if os.environ.get("SUBAGENT_TEST_PARENTS") else ["e2e/test_real_parents.py"]

# A test's Pi lives for seconds. It takes a third less CPU if it collects no garbage, optimizes no code, and has every
# function in its compile cache.
SHORT_LIVED = (
    *("--min-semi-space-size=64", "--initial-old-space-size=512", "--no-memory-reducer", "--single-threaded-gc"),
    *("--no-opt", "--no-maglev", "--no-sparkplug", "--no-lazy"),
)


def pytest_configure(config):
    """The processes that run the tests side by side inherit the PATH that this sets."""
    if not os.environ.get("PYTEST_XDIST_WORKER"):
        folder = Path(tempfile.mkdtemp(prefix="sa-node-"))
        config.add_cleanup(partial(shutil.rmtree, folder, ignore_errors=True))
        use_frugal_node(folder)


def use_frugal_node(folder):
    """NODE_OPTIONS does not take these flags, so a script of that name comes first on PATH.

    Some builds of Node, such as conda-forge's, lack the snapshot that others start from, and so one is made.
    Compiled code fits only one snapshot, so each has a cache of its own.
    """
    command = [shutil.which("node") or "false", *SHORT_LIVED, "--snapshot-blob", str(folder / "snapshot")]
    (empty := folder / "empty.js").touch()
    if subprocess.run([*command, "--build-snapshot", empty], capture_output=True).returncode == 0:
        script, cache = folder / "node", shlex.quote(str(folder / "cache"))
        variables = f"NODE_COMPILE_CACHE={cache} PI_HYPERLINKS=0"  # Pi would otherwise ask tmux about links.
        variables += " GLIBC_TUNABLES=glibc.malloc.hugetlb=1"  # Huge pages save about 8% of its CPU.
        script.write_text(f'#!/bin/sh\n{variables} exec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
        os.environ["PATH"] = f"{script.parent}:{os.environ['PATH']}"
        if pi := shutil.which("pi"):  # It fills the cache.
            subprocess.run([pi, "--version"], env=os.environ | {"HOME": str(folder)}, capture_output=True, timeout=120)


@pytest.fixture
def world(request):
    with World() as world:
        world.runs_in_process = not request.node.get_closest_marker("installed")
        yield world


@pytest.fixture
def no_python(world):
    """For tests of worktrees whose children and checks are shell commands."""
    world.env["PATH"] = world.without_python()


@pytest.fixture
def git():
    """The git on PATH, unless the test is marked with `both_gits`."""
    return


@pytest.fixture
def shop(world, git):
    return Shop(world, git)


@pytest.fixture
def model(world):
    return world.model


@pytest.fixture
def inproc(world):
    return world.inproc
