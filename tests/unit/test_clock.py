from subagent_cli.system import clock


def test_the_time_for_which_the_machine_slept_does_not_count(monkeypatch):
    times = iter([100.0, 102.0, 135.0, 136.0])
    monkeypatch.setattr(clock.time, "monotonic", lambda: next(times))
    now = clock._Clock().now
    first, second, third = now(), now(), now()
    monkeypatch.undo()
    assert (second - first, third - second) == (3.0, 1.0)
