"""Changes to protected files that no check can object to, and that may yet make it weaker."""

import re

from ..core.changes import Change
from ..core.settings import Settings
from ..system.git import Git
from ..worktrees.merging import lines_after
from .originals import Made, Touched, find_touched
from .protected import is_test_case

_IMPORT_OR_COMMENT = re.compile(
    rb"\s*((from|import|use|using|#|//|/?\*).*|.*\brequire\(.*|[\w\s,(){}]*,[\w\s,)};]*|\W*)"
)
_TURNS_OFF = re.compile(
    rb"(?i)\bskip\w*|xfail|expectedFailure|\.(only|todo)\b|\bx(it|describe)\(|#\[ignore|@(Disabled|Ignore)"
)


def weakened(made: Made, settings: Settings) -> list[str]:
    """The protected files that were changed in any other way than by adding tests."""
    touched = find_touched(made, settings, settings.verification.check, settings.cwd)
    return [each.path for each in touched.changed if not (is_test_case(each.path) and _only_adds(made.git, each))]


def cut_down(git: Git, touched: Touched) -> list[Change]:
    """The changes by which existing tests have lost lines, or were turned off."""
    return [each for each in touched.changed if is_test_case(each.path) and not _only_adds(git, each)]


def _only_adds(git: Git, change: Change) -> bool:
    old, new = ({line.strip() for line in lines_after(git, side)} for side in (change.undone, change))
    return all(map(_IMPORT_OR_COMMENT.fullmatch, old - new)) and not any(map(_TURNS_OFF.search, new - old))
