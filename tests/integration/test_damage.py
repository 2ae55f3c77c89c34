import pytest
from support.damage import zero_line


@pytest.mark.parametrize("name", ["journal.jsonl", "run.json"])
def test_damage_in_the_middle_leaves_every_answer_readable(world, inproc, name):
    handle = inproc.stored("first", "--name", "mine")
    inproc.follow_up(handle, "second")
    inproc.run("stop", handle)
    kinds = [event["event"] for event in world.journal(handle)]
    zero_line(world.folder(handle) / name, kinds.index("turn_ended") + 2 if name != "run.json" else 1)
    for verb in ("status", "wait", "rm", "resume"):
        error = inproc.run(verb, "mine", status=1).stderr
        assert (name in error, f"wait {handle} --turn" in error, "--force" in error) == (True, True, False)
    assert [inproc.out("wait", "mine", "--turn", turn) for turn in "12"] == ["re: first", "re: second"]
