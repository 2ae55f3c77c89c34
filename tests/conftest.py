import os
import signal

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


@pytest.fixture
def world():
    with World() as world:
        yield world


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
