import inspect

import pytest

from subagent_cli import (
    AsyncReceipt,
    AsyncRun,
    AsyncSession,
    Receipt,
    Run,
    Session,
)


@pytest.mark.parametrize(("mirror", "original"), [(AsyncSession, Session), (AsyncRun, Run), (AsyncReceipt, Receipt)])
def test_every_method_is_mirrored_with_its_arguments(mirror, original):
    for name, method in inspect.getmembers(original, inspect.isfunction):
        if not name.startswith("_"):
            theirs, ours = (inspect.signature(each).parameters for each in (method, getattr(mirror, name)))
            assert ours.keys() == theirs.keys() or ("options" in ours and set(ours) - {"options"} <= set(theirs))
            is_iterator = name in ("events", "logs", "watch", "as_completed")
            assert inspect.iscoroutinefunction(getattr(mirror, name)) != is_iterator
