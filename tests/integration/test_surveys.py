"""Items that come from a task's answer or from a file, and tasks that start whatever became of them."""

import json

import pytest
from support.night import Night, toml

from subagent_cli import InputError, Session

EACH = {"for_each": {"from_task": "survey"}, "prompt": "Do {item}"}


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


def names(world):
    return [each["name"] for each in world.runs()]


def planned(night, **task):
    said = night.batch({}, "--dry-run", t={"prompt": "{item}"} | task).stdout
    return [line.removeprefix("would spawn t:") for line in said.splitlines()]


def test_each_entry_gets_a_run_once_and_is_only_text(night, world, inproc):
    night.batch(survey={}, t=EACH | {"exclude": "vendor/"}, last={"build_on": "t"})
    assert (names(world), night.branch["tasks"]) == (["survey"], 3)
    entries = [
        "a",
        " a",
        "vendor/x",
        {"name": "b", "prompt": "--check=false $(b) {item}", "sandbox": False},
        {"name": "b", "prompt": "c\0"},
    ]
    night.work("survey", "true", json.dumps(entries))
    (world.project / "plan.toml").unlink()
    for _ in range(2):
        night.land()
    assert names(world) == ["survey", "t:a", "t:b", "t:b-2", "last"]
    assert inproc.json("status", "t:b")["task"] == "Do --check=false $(b) {item}"
    inproc.follow_up(night.folder("survey").handle, "Again", answer='["reworded"]')
    for number, name in enumerate(names(world)[1:]):
        night.work(name, f"touch {number}")
        night.land()
    night.batch(survey={}, t=EACH | {"exclude": "vendor/"}, last={"build_on": "t"})
    assert (len(names(world)), len(night.log()), night.needs()) == (5, 4, [])


def test_an_empty_list_is_a_success_and_is_reported(night, world, inproc):
    night.batch(survey={}, t=EACH, last={"build_on": "t"})
    night.work("survey", "true", "[]")
    night.land()
    night.work("last", "touch last")
    night.land()
    assert "t has no items, since its survey found none" in inproc.run("wait", "--all").stderr


def test_past_the_cap_the_rest_is_reported_and_can_be_had(night, world):
    night.batch(survey={}, t=EACH | {"max_items": 2})
    night.work("survey", "true", '["a", "b", "c"]')
    night.land()
    assert (len(names(world)), ("too_many",) in night.needs(), night.branch["tasks"]) == (3, True, 4)
    night.batch(survey={}, t=EACH | {"max_items": 3})
    assert (len(names(world)), ("too_many",) in night.needs()) == (4, False)


def test_a_survey_that_has_failed_or_was_stopped_starts_nothing_until_it_is_put_right(night, world, inproc):
    night.batch({}, survey={}, t=EACH, strict={"after": "t"}, lenient={"after": "t", "allow_failed": True})
    night.work("survey", "true", error="no credit")
    night.land()
    assert (names(world), night.start("lenient"), ("unstarted",) in night.needs()) == (
        ["survey", "lenient"],
        None,
        True,
    )
    inproc.run("resume", "survey")
    night.work("survey", "true", '["a"]')
    inproc.run("stop", "survey")
    night.land()
    assert len(names(world)) == 2
    inproc.run("batch", "plan.toml")
    assert names(world) == ["survey", "t:a", "strict", "lenient"]


def test_reviewed_work_waits_for_a_review_that_cannot_be_spawned_yet(night):
    night.batch(a={}, survey={}, t=EACH, review={"role": "review", "build_on": "a", "after": "t"})
    night.work("a", "touch a")
    night.land()
    assert night.log() == []


def test_a_survey_and_its_items_share_a_shard(night, world):
    said = [night.batch({}, "--dry-run", "--shard", shard, survey={}, t=EACH).stdout for shard in ("1/2", "2/2")]
    assert sorted(said) == ["", "would spawn survey\nwould spawn t\n"]


@pytest.mark.parametrize("how", ["branch", "merged"])
def test_allow_failed_starts_from_what_has_completed_and_says_what_has_not(night, world, how):
    top, own = ({"branch": "pr"}, {}) if how == "branch" else ({}, {"worktree": True})
    night.batch(
        top, t=own | {"for_each": ["a", "b"], "prompt": "Do {item}"}, last={"build_on": "t", "allow_failed": True}
    )
    night.work("t:a", "touch a")
    night.work("t:b", "touch b", error="no credit")
    night.land()
    assert night.work("last", "ls a b 2>&-; touch last") == "a\n"
    told = {each["name"]: each["failure"] for each in world.events(night.folder("last").handle, "inherited")}
    assert (told["t:a"], "no credit" in told["t:b"]) == (None, True)
    night.inproc.run("land", "last", "--branch", "pr")
    assert night.log() == ["Do a", "Do last"]


@pytest.mark.parametrize(
    "saved",
    [
        b"a b\nc\n",
        b"\xef\xbb\xbfa b\r\nc",
        b"a b\rc\r",
        b"# The list\n\n a b \t\nc\nc\n\n",
        b"- a b\n* c\n",
        b"1. a b\n2) c",
        b"- [ ] a b\n- [x] z\n- [ ] c",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(night, world, saved):
    world.write("items.txt", saved)
    assert planned(night, for_each={"from_file": "items.txt"}) == ["a b", "c"]


def test_braces_numbers_and_exclusions(night, world):
    for path in ("src/a.py", "src/b.ts", "src/c.md", "src/gen/d.py", "src/e_test.py"):
        world.write(path, "")
    assert planned(night, for_each="src/**/*.{py,ts}", exclude=["gen/", "*_test.{py,ts}"]) == ["src/a.py", "src/b.ts"]
    assert planned(night, for_each="**/", exclude=["gen/", "/tests"]) == ["src"]
    assert planned(night, for_each=[101, "x"]) == ["101", "x"]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"for_each": "items.txt"}, '{ from_file = "items.txt" }'),
        ({"for_each": "survey"}, '{ from_task = "survey" }'),
        ({"for_each": {"from_file": "wide.txt"}}, "save it as UTF-8"),
        ({"for_each": {"from_file": "nonesuch"}}, "nonesuch"),
        ({"for_each": {"from_task": "nobody"}}, "no task is named nobody"),
        ({"for_each": {"from_task": "t"}}, "no `schema` or `for_each`"),
        ({"for_each": {"from": "survey"}}, "should be a glob"),
        ({"for_each": [1.5]}, "should be a glob"),
        ({"for_each": ["a"], "exclude": "*"}, "no item is left"),
        (EACH | {"file": "{item}"}, "a model's entry cannot choose that"),
        (EACH | {"role": "nobody"}, "no role"),
    ],
)
def test_what_cannot_work_is_refused_in_the_evening(night, world, task, words):
    world.write("items.txt", "a\n")
    world.write("wide.txt", "a\n".encode("utf-16"))
    assert words in night.batch({}, status=2, survey={}, t={"prompt": "{item}"} | task).stderr


def test_a_plan_needs_no_file(night, world, inproc):
    for _ in range(2):
        inproc.run("batch", "-", input=toml({}, a={}))
    session = Session(cwd=world.project, env=world.env)
    runs = session.batch({"task": [{"name": "a", "prompt": "Do a"}, {"name": "b", "file": world.project / "shared"}]})
    assert (list(runs), names(world)) == (["a", "b"], ["a", "b"])
    with pytest.raises(InputError, match="holds only text"):
        session.batch({"task": [{"name": "c", "prompt": {1}}]})
    assert "standard input is not valid TOML" in inproc.run("batch", "-", input="- [ ] box", status=2).stderr
    said = inproc.run("batch", world.write("PLAN.md", "- [ ] box"), status=2).stderr
    inproc.run("batch", "-", "--dry-run", input=said[said.index("  branch") : said.index("The recipe")])


def test_awkward_entries_each_get_a_run(night, world):
    night.batch(survey={}, t=EACH | {"exclude": "vendor/"})
    named = [("fix-2", "one"), ("fix", "two"), ("fix", "three"), ("auth", "Test"), ("cart", "Test"), ("vendor/x", "Go")]
    night.work("survey", "true", json.dumps([{"name": name, "prompt": prompt} for name, prompt in named]))
    night.land()
    assert names(world) == ["survey", "t:fix-2", "t:fix", "t:fix-3", "t:auth", "t:cart"]
    assert world.runs()[-1]["task"] == "Do cart: Test"


def test_a_list_that_cannot_be_run_is_replaced_by_a_fresh_one(night, world, inproc):
    night.batch({}, survey={}, t=EACH | {"only_write": "{item}"})
    night.work("survey", "true", '["src", "src/a"]')
    night.land()
    assert "subagent resume survey --fresh" in inproc.out("report")
    inproc.run("resume", "survey", "--fresh")
    night.work("survey", "true", '["src/a", "./src/a", "b"]')
    night.land()
    assert names(world) == ["survey", "t:src/a", "t:b"]


@pytest.mark.parametrize(
    "text",
    [
        "TODO:\n- [ ] a\n  b\n- [x] done\n  - [ ] part of that\n- [ ] c\n  - a remark\n\nSome prose.\n",
        "Open points:\n1. a\n   b\n2. c\n",
    ],
)
def test_a_markdown_list_may_have_a_title_wrapped_lines_and_remarks(night, world, text):
    world.write("items.txt", text)
    assert planned(night, for_each={"from_file": "items.txt"}) == ["a b", "c"]


def test_a_new_prompt_is_for_the_items_that_have_failed(night, inproc):
    night.batch(t={"for_each": ["a", "b"], "prompt": "Do {item}"})
    night.work("t:a", "touch a")
    night.work("t:b", "true", error="scripted failure")
    night.batch(t={"for_each": ["a", "b"], "prompt": "Redo {item}"})
    assert [each["task"] for each in inproc.json("list")] == ["Do a", "Redo b"]
