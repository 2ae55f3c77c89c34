import pytest


def test_every_problem_is_listed_and_nothing_starts(world, inproc):
    world.config("[limits]\nper_session = 5")
    tasks = [
        'name = "a"\npromt = "x"\nafter = "b"',
        'name = "b"\nprompt = "x"\nafter = ["a", "ghost"]',
        'name = "c"\nprompt = "x"\nonly_write = ["src/**"]',
        'name = "d"\nprompt = "x"\nonly-write = ["*.py"]',
        'name = "e"\nfile = "absent.md"',
        'name = "e"\nprompt = "x"\nmax_cost = "lots"',
        'prompt = "x"',
    ]
    plan = world.write("plan.toml", "".join(f"[[task]]\n{task}\n" for task in tasks))
    problems = inproc.run("batch", plan, status=2).stderr
    for words in (
        "a: promt: unknown key",
        "cycle of a, b",
        "ghost",
        "d: only_write overlaps that of c",
        "absent.md",
        "e: 2 tasks",
        "e: max_cost",
        "#7: name",
        "per_session",
    ):
        assert words in problems
    assert world.runs() == []


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "[" * 200 + "]" * 200,
        "a." * 5000 + "a = 1",
        "x = {" + '"a".' * 100_000 + "a = 1}",
    ],
    ids=len,
)
def test_toml_that_is_nested_too_deeply_is_refused(world, inproc, text):
    assert "limit of 100 levels" in inproc.run("batch", world.write("plan.toml", text), status=2).stderr
