"""One plan on many machines, and a message over a link that may break."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from subagent_cli import InputError
from subagent_cli.core.shards import Shard, members, read_shard


def parts(after, count):
    tables = {name: name.partition(":")[0] for name in after}
    return {name: number for number in range(1, count + 1) for name in members(Shard(number, count), after, tables)}


@given(st.sets(st.text(min_size=1), min_size=1), st.text(min_size=1), st.integers(1, 9))
def test_each_task_has_one_part_with_those_it_depends_on_and_a_new_item_moves_none(items, new, count):
    def graph(items):
        linked = [f"b:{item}" for item in items]
        return {f"a:{item}": [] for item in items} | {name: [] for name in linked} | {"sum": linked, "last": ["sum"]}

    before, after = parts(graph(items), count), parts(graph(items | {new}), count)
    tables = {name: name.partition(":")[0] for name in before}
    assert sum(len(members(Shard(n, count), graph(items), tables)) for n in range(1, count + 1)) == len(graph(items))
    assert {before[name] for name in before if not name.startswith("a:")} == {before["sum"]}
    assert before.items() <= after.items()
    assert parts(dict(reversed(graph(items).items())), count) == before


def test_parts_are_even_and_the_same_in_every_release():
    found = parts({f"t:src/{number}.py": [] for number in range(1000)}, 4)
    assert [[*found.values()].count(number) for number in (1, 2, 3, 4)] == [259, 244, 241, 256]


@pytest.mark.parametrize("written", ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", "", 1])
def test_a_shard_counts_from_one(written):
    with pytest.raises(InputError, match="I from 1 to N"):
        read_shard(written)


def test_shards_share_the_tasks_and_the_budget_and_a_retry_repeats_nothing(world, model):
    plan = world.write("plan.toml", 'budget = 6\n[[task]]\nname = "t"\nfor_each = ["a", "b", "c"]\nprompt = "{item}"')
    for shard in (1, 2, 1):
        world.run("batch", plan, "--shard", f"{shard}/2", "--session", f"s{shard}", "--wait")
        assert world.json("budget", "--session", f"s{shard}")["budget"] == 3
    assert sorted(request.prompts[0] for request in model.requests) == ["a", "b", "c"]
    assert "has no task" in world.run("batch", plan, "--shard", "1/999", "--session", "s3", "--wait").stderr


def test_a_send_with_a_key_arrives_once_and_every_try_gets_its_answer(world, model):
    handle, keyed = world.idle(), ["--idempotency-key", "k"]
    tries = [world.start("send", handle, "once", "--wait", *keyed) for _ in range(3)]
    assert [world.finish(each).stdout for each in tries] == ["re: once\n"] * 3
    world.run("send", handle, "--wait", "later")
    world.run("stop", handle)
    assert world.out("send", handle, "once", "--wait", *keyed) == "re: once"
    assert "another message" in world.run("send", handle, "other", *keyed, status=2).stderr
    assert world.delivered(handle) == ["first", "once", "later"]


def test_a_retry_of_a_cancelled_message_is_no_success(world):
    handle, _ = world.busy()
    command = ["send", handle, "next", "--follow-up", "--idempotency-key", "k"]
    assert world.json(*command) == world.json(*command)
    world.run("abort", handle)
    assert "was cancelled" in world.run(*command, status=1).stderr
