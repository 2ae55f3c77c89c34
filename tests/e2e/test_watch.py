import json

import pytest

pytestmark = pytest.mark.installed


def test_watch_prints_the_runs_then_each_change_until_its_reader_goes(world, inproc):
    old = inproc.stored()
    journal = world.journal(old)
    watch = world.start("watch", "--json")
    events = map(json.loads, watch.stdout)

    def up_to(**wanted):
        seen = [next(events)]
        while not seen[-1].items() >= wanted.items():
            seen.append(next(events))
        return seen

    assert [(each["event"], each.get("handle")) for each in up_to(event="ready")] == [("run", old), ("ready", None)]
    new = world.spawn("task")
    seen = up_to(event="run", state="idle")
    assert list(dict.fromkeys(each["state"] for each in seen if "state" in each))[-3:] == ["starting", "busy", "idle"]
    assert [each["text"] for each in seen if each["event"] == "turn"] == ["re: task"]
    world.run("rm", new)
    assert up_to(event="removed")[-1]["handle"] == new
    assert world.journal(old) == journal
    watch.stdout.close()
    assert watch.wait(60) == 0
