import pytest


@pytest.mark.parametrize("option", ["--max-cost=0", "--max-cost=nan", "--max-steps=-1", "--max-time=soon"])
def test_a_senseless_limit_is_refused(world, inproc, option):
    inproc.run("spawn", "task", option, status=2)
    assert world.runs() == []
