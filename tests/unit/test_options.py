from hypothesis import given
from hypothesis import strategies as st

from subagent_cli.core import order
from subagent_cli.request.idempotency import request_digest


def test_the_digest_is_that_of_the_first_release_whatever_is_at_its_default():
    options = {"tools": [], "max_fixes": 0, "ask": "bash", "no_mcp": True, "max_cost": 5, "notify": False}
    assert request_digest(["task"], "/project", options) == "f0ba54edd737b44d9f016f813fdaac93"
    assert (
        request_digest(["task"], "/project", options | {"no_skills": False, "goal": None})
        == "f0ba54edd737b44d9f016f813fdaac93"
    )


@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_order(edges):
    after = {str(name): list(map(str, earlier)) for name, earlier in enumerate(edges)}
    cycles = list(order.cycles(after))
    assert bool(cycles) == any(name in order.before(name, after) for name in after)
    after |= {name: [] for cycle in cycles for name in cycle}
    done = []
    for name in order.in_order(after):
        assert name == next(each for each in after if each not in done and set(after[each]) <= set(done))
        done.append(name)
    some = ["1", "2", "4", "6"]
    ordered = {frozenset((one, other)) for one in some for other in order.before(one, after)}
    pairs = {frozenset((one, other)) for one in some for other in some if one != other}
    assert set(map(frozenset, order.side_by_side(some, after))) == pairs - ordered
