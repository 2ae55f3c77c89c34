"""Which files are a check's measure, and which changes to them matter."""

import json

import pytest

from subagent_cli.checks import manifests
from subagent_cli.checks.originals import Touched, dependence
from subagent_cli.checks.protected import Protected
from subagent_cli.core.calls import FailedCommand
from subagent_cli.core.changes import Change
from subagent_cli.core.settings import Settings

FILES = {
    "app.py": "",
    "expected.txt": "",
    "run.sh": "sh scripts/check-all.sh && python3 app.py",
    "scripts/check-all.sh": "diff out golden/expected.out",
    "golden/expected.out": "",
    "sub/go.sh": "",
    "my file.sh": "",
    "package.json": '{"scripts": {"test": "node tools/verify.js src/index.js"}}',
    "tools/verify.js": "",
    "src/index.js": "",
    "tests/test_app.py": "",
    "tests/test_other.py": "",
}


def kind(path, check="true", files=FILES, **settings):
    settings = Settings.of({"session": "s", "created_at": 0, "cwd": "/r", "pi": "pi", **settings})
    protected = Protected(settings, "/r", check, "/r", files.keys, lambda name: files[name].encode())
    return protected.kind(path, is_new=path not in files)


@pytest.mark.parametrize(
    ("check", "named"),
    [
        ("sh run.sh", "run.sh scripts/check-all.sh golden/expected.out"),
        ("./run.sh -q", "run.sh scripts/check-all.sh golden/expected.out"),
        ("bash -c 'cd sub && sh go.sh'", "sub/go.sh"),
        ("true\nsh /r/sub/go.sh;true", "sub/go.sh"),
        ('sh "$PWD/sub/go.sh"', "sub/go.sh"),
        ("for each in sub/*.sh; do sh $each; done", "sub/go.sh"),
        ("python3 src/missing.py | diff - expected.txt", "expected.txt"),
        ("python3 app.py > expected.txt", "app.py"),
        ("mypy app.py && ruff check app.py && node --check src/index.js", ""),
        ("grep -q done app.py && test -f app.py && gcc -c src/index.js", ""),
        ('[ "$(sh sub/go.sh)" = "$(cat app.py)" ] && grep -q 1 expected.txt', "sub/go.sh app.py expected.txt"),
        ("grep -qf expected.txt app.py", "expected.txt"),
        ("mypy --config-file=expected.txt app.py", "expected.txt"),
        ("npm test", "tools/verify.js"),
        ("echo 'never closed; sh sub/go.sh", "sub/go.sh"),
    ],
)
def test_a_check_names_its_measure_and_not_the_code_that_it_examines(check, named):
    assert {path for path in FILES if kind(path, check) == "chosen"} == set(named.split())


def test_a_name_with_a_space_is_named():
    assert kind("my file.sh", "sh 'my file.sh'") == "chosen"


@pytest.mark.parametrize(
    "path",
    "tests/data/a.json test/a.js pkg/test_a.py pkg/a_test.go src/a.test.ts src/a.spec.jsx src/__tests__/a.js "  # noqa: SIM905
    "spec/a_spec.rb src/test/java/A.java lib/ATest.kt App.Tests/A.cs test.js shop/tests.py src/__snapshots__/a.snap "
    "pkg/testdata/in.txt t/basic.t run-tests.sh".split(),
)
def test_tests_are_known_by_their_usual_names(path):
    assert kind(path, files={path: ""}) == "test"


@pytest.mark.parametrize("path", ["src/contest.py", "src/latest.js", "src/Attest.java", "testing/a.py", "README.md"])
def test_other_files_are_free(path):
    assert kind(path, files={**FILES, path: ""}) is None


def test_new_settings_count_only_where_they_bear_on_what_was_there():
    for path in (
        "conftest.py",
        "tests/conftest.py",
        "pytest.ini",
        "jest.config.js",
        ".npmrc",
        "GNUmakefile",
        "pytest.py",
    ):
        assert kind(path) == "setting", path
    for path in ("new/conftest.py", "new/package.json", "Makefile", "src/pytest.py"):
        assert kind(path) is None, path
    assert [kind(path, files={"app.py": ""}) for path in ("conftest.py", "pytest.ini", "test_a.py")] == [None] * 3
    assert kind("tests/test_new.py", "pytest tests/test_new.py::test_it") is None


def test_the_user_adds_and_exempts_and_a_claim_exempts_only_a_file_that_it_names():
    assert kind("expected.txt", protect=["*.txt"]) == "chosen"
    assert kind("run.sh", "sh run.sh", protect=["!run.sh"]) is None
    patterns = ["!tests/", "tests/test_other.py"]
    assert [kind(f"tests/test_{name}.py", protect=patterns) for name in ("app", "other")] == [None, "chosen"]
    claim = ["src/", "tests/test_app.py"]
    assert [kind(f"tests/test_{name}.py", only_write=claim) for name in ("app", "other")] == [None, "test"]
    for claim in ("**", "tests", "tests/", "tests/**", "*.py"):
        assert kind("tests/test_app.py", only_write=[claim]) == "test"
    assert kind("package.json", only_write=["package.json"]) == "setting"


PACKAGE = {"scripts": {"test": "node --test"}, "dependencies": {"a": "1"}}
PROJECT = '[project]\ndependencies = ["a"]\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'


@pytest.mark.parametrize(
    ("name", "old", "new", "matters"),
    [
        ("package.json", PACKAGE, PACKAGE | {"dependencies": {"a": "2", "jest": "1"}, "version": "2"}, False),
        ("package.json", PACKAGE, PACKAGE | {"scripts": {"test": "node --test", "build": "tsc"}}, False),
        ("package.json", PACKAGE, PACKAGE | {"scripts": {"test": "true"}}, True),
        ("package.json", PACKAGE, PACKAGE | {"scripts": {"test": "node --test", "pretest": "rm test/*"}}, True),
        ("package.json", PACKAGE, PACKAGE | {"jest": {"testPathIgnorePatterns": ["test"]}}, True),
        ("package.json", PACKAGE, "{", True),
        ("pyproject.toml", PROJECT, PROJECT.replace('"a"', '"a", "pytest-cov"'), False),
        ("pyproject.toml", PROJECT, PROJECT + '[dependency-groups]\ntest = ["pytest"]\n', False),
        ("pyproject.toml", PROJECT, PROJECT + 'addopts = "--collect-only"\n', True),
        ("pyproject.toml", "", 'tool.pytest.ini_options.addopts = "-k nothing"', True),
        ("pyproject.toml", PROJECT, PROJECT + "[tool.mypy]\nignore_errors = true\n", True),
        ("setup.cfg", "[options]\ninstall_requires = a\n", "[options]\ninstall_requires = b\n", False),
        ("setup.cfg", "[options]\n", "[options]\n[tool:pytest]\naddopts = -k no\n", True),
        ("tox.ini", "[testenv]\ndeps = a\ncommands = pytest\n", "[testenv]\ndeps = b\ncommands = pytest\n", False),
        ("tox.ini", "[testenv]\ncommands = pytest\n", "[testenv]\ncommands = true\n", True),
        ("Cargo.toml", '[dependencies]\na = "1"\n', '[dependencies]\na = "1"\nconfig = "1"\n', False),
        ("Cargo.toml", '[package]\nname = "a"\n', '[package]\nname = "a"\nautotests = false\n', True),
    ],
)
def test_in_a_shared_file_only_the_settings_matter(name, old, new, matters):
    old, new = (each.encode() if isinstance(each, str) else json.dumps(each).encode() for each in (old, new))
    assert manifests.changes_settings(name, old, new, has_tests=True) is matters
    assert not manifests.changes_settings(name, old, b"\xef\xbb\xbf" + old.replace(b"\n", b"\r\n"), has_tests=True)


def test_a_package_keeps_its_new_dependencies_beside_its_old_scripts():
    new = {"scripts": {"test": "true"}, "dependencies": {"b": "1"}, "jest": {}}
    merged = manifests.with_old_settings(json.dumps(PACKAGE).encode(), json.dumps(new).encode())
    assert json.loads(merged) == PACKAGE | {"dependencies": {"b": "1"}}


CONFTEST = "import pytest\n@pytest.fixture\ndef shop():\n    return 1\n"


@pytest.mark.parametrize(
    ("new", "is_harmless"),
    [
        ("import os\n" + CONFTEST + "# Mine\n@pytest.fixture(scope='session')\ndef cart():\n    return 2\n", True),
        (CONFTEST + "@pytest.fixture(autouse=True)\ndef cart():\n    pytest.skip()\n", False),
        (CONFTEST + "@pytest.fixture\ndef shop():\n    pytest.skip()\n", False),
        (CONFTEST + "def pytest_collection_modifyitems(items):\n    items.clear()\n", False),
        (CONFTEST + "from app import pytest_runtest_call\n", False),
        (CONFTEST + "collect_ignore = ['test_app.py']\n", False),
        (CONFTEST.replace("1", "2"), False),
        ("", False),
    ],
)
def test_a_conftest_may_gain_fixtures(new, is_harmless):
    assert manifests.only_adds_fixtures(CONFTEST.encode(), new.encode()) is is_harmless


OLD, SETTING = (Change(name, "100644", "100644", "a", "b") for name in ("old", "setting"))
NEW, DATA = (Change(name, "000000", "100644", "0", "c") for name in ("new", "data"))


@pytest.mark.parametrize(
    ("touched", "tries", "blamed"),
    [
        ([DATA], {}, None),
        ([OLD, NEW], {"old new": None}, None),
        ([OLD], {"old": ""}, [OLD]),
        ([OLD, NEW], {"old new": "1 failed", "old": "1 failed"}, [OLD]),
        ([OLD, NEW], {"old new": "1 failed, 3 passed", "old": None}, [NEW]),
        ([OLD, NEW], {"old new": "FAIL Required test coverage of 90% not reached"}, None),
        ([OLD, NEW], {"old new": "1 failed; Required test coverage of 90% not reached", "old": "1 failed"}, [OLD]),
        ([OLD], {"old": "ERROR: not found: test_m.py::test_new"}, None),
        (
            [OLD, SETTING],
            {"old setting": "Coverage failure: total of 80", "setting": "Coverage failure"},
            [OLD, SETTING],
        ),
        ([NEW], {"new": "no tests ran"}, None),
        ([NEW], {"new": "there must be 3 files"}, None),
        ([NEW], {"new": "ℹ fail 1"}, [NEW]),
        ([NEW], {"new": "FAILED (errors=1)"}, [NEW]),
        ([NEW], {"new": "coverage threshold \x1b[31m1 failed"}, [NEW]),
        ([NEW, DATA], {"new data": "1 failed", "new": None}, None),
    ],
)
def test_a_check_may_need_new_tests_but_not_to_hide_an_old_failure(touched, tries, blamed):
    tried = []

    def attempt(undoing):
        tried.append(" ".join(each.path for each in undoing))
        yield 0
        return None if (output := tries[tried[-1]]) is None else FailedCommand("it failed", output)

    old, setting, new, data = ([each] if each in touched else [] for each in (OLD, SETTING, NEW, DATA))
    steps = dependence(Touched(old + setting, old, setting, new, data), attempt)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    assert (end.value.value and end.value.value.changes, tried) == (blamed, list(tries))
