import pytest

from subagent_cli.core import events as ev
from subagent_cli.session import spending
from subagent_cli.store.journal import Journal
from subagent_cli.store.paths import Home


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


def test_the_sum_before_a_request_is_true_and_reads_no_run_that_has_ended(world, inproc, monkeypatch):
    session, read = Home(str(world.state)).session("night"), []
    handles = [inproc.stored(task) for task in "abc"]
    for handle in handles:
        Journal(session.run(handle)).append(ev.PiEnded())
    assert spending.spent_by_subtotal(session) == 0.03
    cost = spending._cost
    monkeypatch.setattr(spending, "_cost", lambda run: read.append(run.handle) or cost(run))
    (purse := spending.Purse(session.run(handles[0]))).open()
    inproc.follow_up(handles[0], "more")
    assert (spending.spent_by_subtotal(session), set(read)) == (0.04, {handles[0]})
    Journal(session.run(handles[0])).append(ev.PiEnded())
    purse.close()
    read.clear()
    assert (spending.spent_by_subtotal(session), read) == (0.04, [])
    inproc.run("rm", handles[1])
    assert spending.spent_by_subtotal(session) == 0.04
    world.write(session.subtotal, "[0.0")
    assert spending.spent_by_subtotal(session) == spending.spent(session) == 0.04
