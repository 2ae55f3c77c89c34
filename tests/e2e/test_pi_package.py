"""`pi install` of this repository."""

import shutil
import subprocess

import pytest
from support.parent import Parent
from support.paths import ROOT

pytestmark = pytest.mark.installed


def pi_install(world, source):
    subprocess.run(["pi", "install", source], env=world.env, cwd=world.project, check=True)
    (world.root / "parent.jsonl").touch()


def test_the_package_delegates_and_loads_once_beside_setup(world, model):
    pi_install(world, ROOT)
    assert next(each for each in world.json("doctor") if each["name"] == "extension")["detail"] == str(ROOT)
    world.write(".pi/settings.json", "{}")  # For a project with settings, Pi loads extensions in two passes.
    world.write(world.agent / "trust.json", f'{{"{world.project}": true}}')
    parent = Parent(world)
    parent.runs("subagent spawn --model one 'the task'")
    parent.hears("re: the task")
    assert parent.requests()[0].system.count("<name>subagent</name>") == 1

    world.run("setup")
    parent.screen.enter("/reload")
    assert "conflict" not in parent.screen.shows("Reloaded").lower()
    assert parent.caught_up().count("re: marker") == 1
    assert len([each for each in parent.screen.process().children() if "--parent" in each.cmdline()]) == 1


def test_without_the_command_pi_works_and_says_how_to_install_it(world):
    subprocess.run(["npm", "pack", ROOT], env=world.env, cwd=world.root, check=True)
    subprocess.run(["tar", "-xf", next(world.root.glob("*.tgz"))], cwd=world.root, check=True)
    pi_install(world, world.root / "package")
    path = [each for each in world.env["PATH"].split(":") if not shutil.which("subagent", path=each)]
    found = world.json("doctor", env={"PATH": ":".join(path)})
    assert "ensurepath" in next(each for each in found if each["name"] == "extension")["fix"]
    assert "pi remove" in world.run("setup", "--remove").stderr
    screen = world.terminal("env", f"PATH={':'.join(path)}", "pi")
    screen.shows("pipx install")
    screen.enter("hello")
    screen.shows("re: hello")
