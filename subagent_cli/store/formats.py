"""Which format version has which event, field and setting.

A run is stored in the lowest version that can hold it, and its `run.json` says so before anything newer is written.
So an older release opens what it can, and meets the rest with "upgrade", never with "damaged".
"""

from collections.abc import Iterable

from ..core import events as ev

FORMAT = 3
"""The newest that this release reads."""

EVENTS: dict[type, tuple[str, int]] = {
    ev.Named: ("named", 1),
    ev.Accepted: ("accepted", 1),
    ev.Admitted: ("admitted", 1),
    ev.Ordered: ("ordered", 1),
    ev.Inherited: ("inherited", 1),
    ev.Forked: ("forked", 1),
    ev.Taken: ("taken", 1),
    ev.Typed: ("typed", 1),
    ev.Replied: ("replied", 1),
    ev.Spent: ("spent", 1),
    ev.Active: ("active", 1),
    ev.Blocked: ("blocked", 1),
    ev.Asked: ("asked", 1),
    ev.Decided: ("decided", 1),
    ev.GoalSet: ("goal_set", 1),
    ev.GoalClosed: ("goal_closed", 1),
    ev.Rejected: ("rejected", 1),
    ev.Aborting: ("aborting", 1),
    ev.Cancelled: ("cancelled", 1),
    ev.TurnEnded: ("turn_ended", 1),
    ev.Collected: ("collected", 1),
    ev.Told: ("told", 1),
    ev.WorkerStarted: ("worker_started", 1),
    ev.PiStarted: ("pi_started", 1),
    ev.PiReady: ("pi_ready", 1),
    ev.PiEnded: ("pi_ended", 1),
    ev.Dismissed: ("dismissed", 1),
    ev.Stopped: ("stopped", 1),
    ev.Failed: ("failed", 1),
    ev.Resumed: ("resumed", 1),
    ev.Switched: ("switched", 1),
    ev.Remodelled: ("remodelled", 1),
    ev.Prepared: ("prepared", 2),
    ev.Questioned: ("questioned", 2),
    ev.Faulted: ("faulted", 2),
    ev.Paused: ("paused", 2),
    ev.Unpaused: ("unpaused", 2),
    ev.Recovered: ("recovered", 2),
    ev.Rerouted: ("rerouted", 2),
    ev.Warned: ("warned", 2),
    ev.IgnoredFiles: ("ignored_files", 3),
}
"""Each event's stored name, and the version that added it."""

LATER_FIELDS: dict[type, dict[str, int]] = {
    ev.PiEnded: {"jobs": 3},
    ev.PiReady: {"sees_images": 3},
    ev.Accepted: {"is_retry": 3},
    ev.Decided: {"digest": 3},
    ev.Stopped: {"is_replaced": 3},
}
"""Fields that a later version added to an event. At its default, such a field is not stored, and needs nothing."""

LATER_SETTINGS = dict.fromkeys(
    ("setup", "copy", "build_on", "lineage", "retry_for", "fallback_model", "can_ask", "notifier", "item", "snapshot"),
    2,
) | dict.fromkeys(("sandbox", "allow_read", "allow_write", "allow_host", "pass_env", "bwrap"), 2)
LATER_SETTINGS["git_folder"] = 3
"""The same for the keys of `run.json`."""


def needed_by_event(event: ev.Event) -> int:
    later = LATER_FIELDS.get(type(event), {}).items()
    used = (version for name, version in later if getattr(event, name) != event._field_defaults[name])
    return max([EVENTS[type(event)][1], *used])


def needed_by_settings(keys: Iterable[str]) -> int:
    return max(LATER_SETTINGS.get(key, 1) for key in keys)
