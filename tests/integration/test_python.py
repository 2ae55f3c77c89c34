import subprocess
import sys

import pytest
from support.paths import DOCS

import subagent_cli
from subagent_cli import InputError, Session, UnknownRunError


@pytest.fixture
def session(world):
    with world.entered():
        yield Session("nightly")


def test_misuse_raises_our_own_errors(session):
    for options in (
        {"nmae": "x"},
        {"max_steps": "3"},
        {"schema": 3},
        {"name": 3},
        {"check": ["a"]},
        {"only_write": DOCS},
        {"max_fixes": -1},
        {"base": "HEAD"},
    ):
        with pytest.raises(InputError):
            session.spawn("x", **options)
    with pytest.raises(UnknownRunError):
        session.spawn("x", after="nobody")


def test_the_import_is_light_and_the_surface_is_documented():
    code = "import sys; from subagent_cli import Session, Run, Turn, SubagentError; print(*sys.modules)"
    assert not {"typer", "rich", "pydantic"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
    manual = (DOCS / "python.md").read_text()
    for name in subagent_cli.__all__:
        assert getattr(subagent_cli, name)
        assert f"`{name}" in manual
