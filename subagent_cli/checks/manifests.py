"""Files that hold a check's settings beside other things, such as dependencies. Only the settings are protected."""

import ast
import configparser
import json
import re
import tomllib
from collections.abc import Mapping
from typing import Any

SHARED = ("package.json", "composer.json", "deno.json", "pyproject.toml", "Cargo.toml", "setup.cfg", "tox.ini")
_RUNNERS = r"pytest|unittest|conftest|coverage|jest|mocha|vitest|karma|playwright|cypress|rspec|phpunit|nextest|bunfig"
FOR_TESTS = re.compile(rf"{_RUNNERS}|\b(ava|tap|c8|nyc)(rc)?\b")
"""In the name of a file or a setting, this shows that it matters only where there are tests."""
_TASKS = re.compile(r"scripts|tasks|tool\.(poe|taskipy|pdm\.scripts)|tool\.hatch\.envs\..*\.scripts")
_SETTING = re.compile(
    rf"(tool[.:])?({_RUNNERS}|ava|tap|c8|nyc|tox|mypy|pyright|ruff|pylint|flake8|eslintConfig|config|test|lint)([.:-].*)?"
    r"|testenv.*\.(commands|ignore_outcome|ignore_errors)\w*|(package\.autotests|(lib|bin)\.(doc)?test|lib\.harness)"
)


def changes_settings(name: str, old: bytes | None, new: bytes, *, has_tests: bool) -> bool:
    """Whether a shared file differs in more than its dependencies, its new tasks and the like."""
    try:
        before, after = _flat(_parsed(name, old)) if old else {}, _flat(_parsed(name, new))
    except (ValueError, configparser.Error, RecursionError):
        return True
    for key in (each for each in before.keys() | after.keys() if before.get(each) != after.get(each)):
        table, _, task = key.rpartition(".")
        if _SETTING.fullmatch(key) and (has_tests or not FOR_TESTS.search(key.partition(".ini_options")[0])):
            return True
        if _TASKS.fullmatch(table) and (key in before or f"{table}.{re.sub('^(pre|post)-?', '', task)}" in before):
            return True
    return False


def with_old_settings(old: bytes, new: bytes) -> bytes:
    """The file to check with. In JSON it keeps the new dependencies, which a lock file may insist on."""
    try:
        before, after = json.loads(old), json.loads(new)
        settings = {key for key in (*before, *after) if _SETTING.fullmatch(key) or _TASKS.fullmatch(key)}
        kept = {key: value for key, value in after.items() if key not in settings}
        return json.dumps(kept | {key: before[key] for key in settings if key in before}, indent=2).encode() + b"\n"
    except (ValueError, TypeError, AttributeError, RecursionError):
        return old


def only_adds_fixtures(old: bytes | None, new: bytes) -> bool:
    """Whether a `conftest.py` has gained nothing but imports, and fixtures that no test gets without asking."""
    try:
        before, after = ast.parse(old or b"").body, ast.parse(new).body
    except (SyntaxError, ValueError, RecursionError):
        return False
    known = [*map(ast.dump, before)]
    taken = {getattr(each, "name", None) for each in before}
    added = [each for each in after if ast.dump(each) not in known]
    is_kept = [dump for each in after if (dump := ast.dump(each)) in known] == known
    return is_kept and all(_is_harmless(each) and getattr(each, "name", "") not in taken for each in added)


def _is_harmless(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return not any(re.match(r"\*|pytest_(?!asyncio)", each.asname or each.name) for each in statement.names)
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        marks = " ".join(map(ast.unparse, statement.decorator_list))
        return "fixture" in marks and not re.search("autouse|name=", marks)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _parsed(name: str, data: bytes) -> Any:
    text = data.decode("utf-8-sig")
    if name.endswith(".json"):
        return json.loads(text)
    if name.endswith(".toml"):
        return tomllib.loads(text)
    (parser := configparser.RawConfigParser(strict=False)).read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _flat(value: Any, key: str = "") -> dict[str, Any]:
    """Each value by its dotted key. A dot within a name is kept from splitting it."""
    if not isinstance(value, Mapping):
        return {key: value}
    inner = ((f"{key}.{name.replace('.', '_')}".removeprefix("."), each) for name, each in value.items())
    return {dotted: leaf for name, each in inner for dotted, leaf in _flat(each, name).items()}
