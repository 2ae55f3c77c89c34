"""Which model a run asks its Pi for, given its flags, its role, the config and its parent."""

import pytest

from subagent_cli.core.models import Choice, Usable, find_model
from subagent_cli.store.paths import Home
from subagent_cli.store.settings import load_settings

PARENT = {"PI_PROVIDER": "scripted", "PI_MODEL": "one", "PI_REASONING_LEVEL": "low"}
USABLE = [
    Usable("other", "claude-haiku-4-5", ""),
    *(Usable("scripted", name, "") for name in ("one", "two", "default", "files", "configs", "flags")),
]


@pytest.fixture
def chosen(world, inproc):
    for name, written in (("file", "files"), ("both", "files"), ("absent", "sonnet")):
        world.write(world.agent / f"agents/{name}.md", f"---\nmodel: {written}\n---\n")

    def chosen(flags):
        handle = inproc.unstarted("x", *flags.split(), env=PARENT)
        models = load_settings(Home(str(world.state)).find(handle)).models
        return find_model(models.choices or [Choice(models.provider, models.model)], USABLE, None).name, models.thinking

    return chosen


@pytest.mark.parametrize(
    ("flags", "model", "thinking"),
    [
        ("", "scripted/one", "low"),
        ("--model=scripted/two:high", "scripted/two", "high"),
        ("--model=claude-haiku-4-5", "other/claude-haiku-4-5", "low"),
        ("--model=nonesuch", "scripted/nonesuch", "low"),
        ("--role=absent", "scripted/one", "low"),
    ],
)
def test_what_is_not_named_is_the_parents(chosen, flags, model, thinking):
    assert chosen(flags) == (model, thinking)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", "default"),
        ("--role=file", "files"),
        ("--role=both", "configs"),
        ("--role=absent", "default"),
        ("--role=both --model=flags", "flags"),
    ],
)
def test_the_config_has_its_place_among_the_choices(world, chosen, flags, model):
    world.config('[models]\ndefault = "scripted/default"\n[models.roles]\nBoth = "configs"')
    assert chosen(flags)[0] == f"scripted/{model}"
