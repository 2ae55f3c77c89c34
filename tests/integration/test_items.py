"""Which items a `for_each` has, and what is wrong with one."""

import re

import pytest
from support.items import AWKWARD, repository  # noqa: F401
from support.plans import plan

from subagent_cli import InputError, Session


def names(world, **keys):
    with world.entered():
        return list(Session().check_plan(plan(world, **keys)))


def test_a_glob_leaves_out_what_git_ignores_and_what_is_gone_or_a_link(world):
    world.write("build/out.py", "")
    world.write("src/new.py", "")
    (world.project / "top.py").unlink()
    (world.project / "src/link.py").symlink_to("new.py")
    assert names(world, for_each="**/*.py") == [f"t:{each}" for each in [*AWKWARD[:3], "src/new.py"]]
    assert names(world, for_each="./*.py", cwd=str(world.project / "src/deep")) == ["t:é.py"]
    assert names(world, for_each="**/") == ["t:src", "t:src/deep"]
    assert names(world, for_each="*.py", worktree=True, base="main") == ["t:top.py"]
    assert names(world, for_each=["b", "a", "b"]) == ["t:b", "t:a"]
    world.write(world.root / "plain/a/b.md", "")
    assert names(world, for_each="**", cwd="plain") == ["t:a/b.md"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"for_each": "*.rs"}, "matches nothing"),
        ({"for_each": "../*"}, "leads out of"),
        ({"for_each": []}, "the list is empty"),
        ({"for_each": [1.5]}, "should be a glob, a list"),
        ({"for_each": ["a", " "]}, "an item is empty"),
        ({"for_each": ["a"], "check": "mypy {item}"}, 'write "$SUBAGENT_ITEM"'),
        ({"for_each": ["a", "b"], "only_write": "src/"}, "overlaps"),
        ({"for_each": list("abcdefgh"), "role": "nobody"}, "its other items have 7 more"),
        ({"for_each": ["a", "b"], "after": "t"}, "waits for itself"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(world, keys, complaint):
    with pytest.raises(InputError, match=re.escape(complaint)) as raised:
        names(world, **keys)
    assert len(str(raised.value).splitlines()) <= 4


def test_likely_mistakes_are_warned_of(world, inproc):
    path = plan(world, for_each=["*.py", "*.js"], prompt="job {file}")
    path.write_text(path.read_text() + '[[task]]\nname = "sum"\nprompt = "sum"\nafter = "t"\n')
    said = "".join(inproc.run("batch", path, "--dry-run", "--shard", shard).stderr for shard in ("1/2", "2/2"))
    for words in ("has no {item}", "not as globs", "all its 2 items fall to this shard", "has no task"):
        assert words in said
