"""The files that a check's command names, as far as its text shows."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

# What these are given is the code to be judged, and not the measure.
_EXAMINERS = re.compile(
    r"test|\[+|[ef]?grep|rg|ls|wc|head|tail|stat|jq|mypy|pyright|ty|ruff|flake8|pyflakes|pylint|black|isort"
    r"|py_compile|compileall|doctest|json\.tool|tsc|eslint|prettier|biome|stylelint|markdownlint.*|yamllint|shellcheck"
    r"|gofmt|vet|rustfmt|rustc|rubocop|javac|cc|gcc|g\+\+|clang.*|--check|--noEmit"
)
# A tool and one of its options, after which comes a file of settings.
_TAKES_SETTINGS = re.compile(
    r".* --(config|rcfile|project|file|from-file)[\w-]*|(.*grep|rg|jq) -\w*f|(tsc|pyright) -p|(\w+lint|rubocop) -c"
)
_IS_MEASURE = re.compile(r"(?i)expect|golden|baseline|snapshot")
_ENTERS = ("cd", "pushd", "-C", "--prefix", "--directory", "--cwd")
_WRITES = (">", ">>", ">|", "&>", ">&", "tee")


def named_paths(command: str, cwd: str) -> set[str]:
    """Each word that may be a path or a glob, from the folder `cwd` and from each that the command enters."""
    folders, words = [cwd], set[str]()
    for simple in _simple_commands(command):
        examiner = None
        for before, word in zip(["", *simple], simple, strict=False):
            if before in _ENTERS:
                folders.append(os.path.join(folders[-1], word))
            option, _, value = word.rpartition("=")
            is_measure = not examiner or _TAKES_SETTINGS.fullmatch(f"{examiner} {option or before}")
            if before not in _WRITES and (is_measure or _IS_MEASURE.search(word)):
                words.add(value.partition("::")[0].removeprefix("$PWD/"))
            if not examiner and _EXAMINERS.fullmatch(name := os.path.basename(word)) and _is_tool(before, word):
                examiner = name
    return {os.path.normpath(os.path.join(folder, word)) for folder in folders for word in words if word}


def words_in(script: str) -> set[str]:
    """All that may be a path in a script of any language."""
    return set(re.findall(r"[\w@+./-]+", script))


def _is_tool(before: str, word: str) -> bool:
    """`test` is a program at the start of a command, and a task after `npm`, `make` or `manage.py`."""
    return word != "test" or before in ("", "!", "if")


def _simple_commands(command: str) -> Iterator[Sequence[str]]:
    """A word with a space may be a command too, as after `sh -c`."""
    lexer = shlex.shlex(re.sub(r"(?<!\\)\n|`", " ; ", command), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = command.replace('"', " ").replace("'", " ").split()
    simple: list[str] = []
    for word in [*words, ";"]:
        if not word.strip(";&|()"):
            yield simple
            simple = []
        else:
            simple.append(word)
            if len(word.split()) > 1 and len(word) < len(command):
                yield from _simple_commands(word)
