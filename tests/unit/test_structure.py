"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
from pathlib import Path

import subagent_cli

PACKAGE = Path(subagent_cli.__file__).parent
MODULES = {str(path.relative_to(PACKAGE)): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def modules_with(test):
    return {name for name, tree in MODULES.items() if any(map(test, ast.walk(tree)))}


def imports(node, library):
    names = [node.module or ""] if isinstance(node, ast.ImportFrom) else [each.name for each in node.names]
    return library in [name.partition(".")[0] for name in names]


def test_few_of_our_imports_stand_inside_functions_and_a_worker_makes_none_late():
    late = [
        name
        for name, tree in MODULES.items()
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.ImportFrom) and node.level
    ]
    assert 0 < len(late) <= 35
    above_the_worker = ("cli/", "api/", "verbs/", "request/", "__main__.py", "runtime/worker/__main__.py")
    assert [name for name in late if not name.startswith(above_the_worker)] == []


def test_only_the_caller_reads_the_environment_or_the_working_folder():
    words = ("environ", "getenv", "getcwd", "expanduser")
    readers = modules_with(
        lambda node: isinstance(node, ast.Attribute) and node.attr in words and ast.unparse(node).startswith("os.")
    )
    assert readers == {"system/caller.py", "system/keeper.py"}  # That one is a program of its own.


def test_only_the_core_reads_raw_flags_or_ends_turns_and_runs():
    flags = ("standing", "ending", "admitted", "is_switched")
    readers = modules_with(
        lambda node: isinstance(node, ast.Attribute) and node.attr in flags and ast.unparse(node.value) != "listener"
    )
    assert readers == {"core/state.py", "core/decisions.py", "core/fold.py"}
    events = ("TurnEnded", "Stopped", "Failed", "Aborting", "Dismissed", "Rejected")
    makers = modules_with(lambda node: isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] in events)
    assert makers == {"core/decisions.py"}


def test_one_module_owns_each_of_libtmux_and_filelock():
    for library, owner in (("libtmux", "system/tmux.py"), ("filelock", "store/locks.py")):
        found = modules_with(lambda node: isinstance(node, ast.Import | ast.ImportFrom) and imports(node, library))  # noqa: B023
        assert found == {owner}
