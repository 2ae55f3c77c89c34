import pytest

pytest.register_assert_rewrite("world", "model")

from world import World  # noqa: E402


@pytest.fixture
def world():
    with World() as world:
        yield world


@pytest.fixture
def model(world):
    return world.model
