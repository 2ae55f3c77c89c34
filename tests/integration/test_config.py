import pytest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[limits]\nparalel = 2", "limits.paralel: unknown key"),
        ("[limits]\nparallel = '2'", "limits.parallel"),
        ("sleep_after = 'soon'", "sleep_after: 'soon' is not a duration"),
        ("pi = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_config_names_the_file_and_the_key(world, inproc, text, cause):
    path = world.config(text)
    error = inproc.run("spawn", "x", status=2).stderr
    assert str(path) in error
    assert cause in error


def test_a_config_as_windows_saves_it_is_read(world, inproc):
    world.config('\ufeffpi = "another-pi"\r\n')
    assert "another-pi" in inproc.run("spawn", "x", status=2).stderr
