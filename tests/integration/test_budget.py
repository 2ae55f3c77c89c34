import pytest


@pytest.fixture(autouse=True)
def night(world):
    world.env |= {"SUBAGENT_SESSION": "night", "SUBAGENT_PARALLEL": "1"}


def test_bad_input(world, inproc):
    plan = '%s\n[[task]]\nname = "a"\nprompt = "a"\n%s'
    unnamed = {"SUBAGENT_SESSION": None}
    assert "named session" in inproc.run("budget", "5", env=unnamed, status=2).stderr
    assert "at the top" in inproc.run("batch", world.write("p", plan % ("", "budget = 5")), status=2).stderr
    assert "above 0" in inproc.run("batch", world.write("p", plan % ('budget = "5"', "")), status=2).stderr
    for amount in ("0", "nan", "1,5"):
        inproc.run("budget", amount, status=2)
