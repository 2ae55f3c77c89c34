"""Which shard each task of a plan falls to."""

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
