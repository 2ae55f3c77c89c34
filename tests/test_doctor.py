import pytest


def test_a_healthy_machine(world):
    checks = {check["name"]: check for check in world.json("doctor")}
    assert checks.keys() >= {"tmux", "node", "pi", "model", "rg", "fd", "config", "state"}
    assert all(check["ok"] for check in checks.values() if check["required"])


def test_each_failure_has_a_fix(world):
    world.config("typo = 1")
    checks = world.json("doctor", env={"PATH": "/nowhere"}, status=1)
    failed = {check["name"] for check in checks if not check["ok"] and check["fix"]}
    assert failed >= {"tmux", "node", "pi", "model", "rg", "fd", "config"}
    (world.agent / "models.json").unlink()
    assert "FAIL model" in world.out("doctor", status=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\nparalel = 2", "limits.paralel: unknown key"),
        ("[limits]\nparallel = '2'", "limits.parallel"),
        ("sleep_after = 'soon'", "sleep_after: 'soon' is not a duration"),
        ("pi = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_config_names_the_file_and_the_key(world, text, cause):
    path = world.config(text)
    error = world.run("spawn", "x", status=2).stderr
    assert str(path) in error
    assert cause in error


def test_a_config_as_windows_saves_it_is_read(world):
    world.config('\ufeffpi = "another-pi"\r\n')
    assert "another-pi" in world.run("spawn", "x", status=2).stderr
