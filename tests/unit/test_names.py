import pytest

from subagent_cli.cli.terminal.names import told_apart

PATHS = [f"toolz/{folder}/{name}.py" for folder in ("sandbox", "curried") for name in ("__init__", "core", "parallel")]


def test_an_item_keeps_its_task_and_the_end_of_its_path():
    names = [f"future:toolz/sandbox/{name}.py" for name in ("__init__", "core", "parallel")]
    assert list(told_apart([*names, "short"], 18).values()) == [
        "future…__init__.py",
        "future…box/core.py",
        "future…parallel.py",
    ]


@pytest.mark.parametrize(
    "names",
    [
        [f"future:{path}" for path in PATHS],
        [f"{task}:{path}" for task in ("types", "docs") for path in PATHS[:3]],
        [f"Please look at the {thing} and say what is wrong with it" for thing in ("parser", "printer", "lexer")],
        [f"fix:Remove the old flag from module {number}" for number in range(120)],
    ],
)
def test_names_still_differ_and_fit(names):
    short = told_apart(names, 18)
    assert len(set(short.values())) == len(names)
    assert max(map(len, short.values())) <= 18
