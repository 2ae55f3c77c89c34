import pytest


def test_a_name_or_a_session_that_is_not_quite_right_is_explained(inproc):
    handle = inproc.unstarted("task", "--name", "far", "--session", "other")
    assert handle in inproc.run("status", "far", status=2).stderr
    assert "empty" in inproc.run("--session", "", "stop", "--all", env={"SUBAGENT_SESSION": "other"}, status=2).stderr


@pytest.mark.parametrize("option", [("--tools", ""), ("--max-fixes", "0")])
def test_an_empty_option_makes_another_task(inproc, option):
    inproc.unstarted("task", "--idempotency-key", "k")
    assert "another task" in inproc.run("spawn", "task", "--idempotency-key", "k", *option, status=2).stderr
