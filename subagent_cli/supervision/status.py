"""A run at one moment, as plain data. A worker can use this, where the library's dataclasses would cost it a MiB."""

import time
from typing import Any

from ..core.calls import listed, one_line, printable, summarize_call
from ..core.durations import format_duration, moment
from ..core.state import Phase, State, is_asleep, phase
from ..store.paths import RunFolder
from ..store.settings import Settings


def status_fields(run: RunFolder, settings: Settings, state: State, *, has_worker: bool) -> dict[str, Any]:
    now, current = time.time(), phase(state, has_worker=has_worker)
    working = current in ("busy", "blocked", "starting", "queued")
    quiet = max(0.0, now - state.active_at)
    worked = (state.turn.worked + quiet * (current == "busy")) if state.turn else 0.0
    request = state.request if current == "blocked" else None
    return {
        "handle": run.handle,
        "name": state.name,
        "state": current,
        "age": format_duration(now - settings.created_at),
        "cwd": settings.cwd,
        "model": state.model or settings.model_name,
        "thinking": state.thinking or settings.thinking,
        "pending": len(state.pending),
        "session": settings.session,
        "created_at": _timestamp(settings.created_at),
        "tmux_session": run.tmux_session,
        "transcript": run.transcript,
        "turns": state.turns,
        "outcome": state.outcome,
        "activity": _activity(state, current) if working else None,
        "activity_seconds": round(max(0.0, now - state.activity_since), 1) if working else 0.0,
        "turn_seconds": round(worked if state.unfinished else state.turn_seconds, 1),
        "quiet_seconds": round(quiet, 1),
        "asleep": is_asleep(state, has_worker=has_worker),
        "error": state.error,
        "notice": "; ".join(filter(None, [state.notice, _ended_jobs(state)])) or None,
        "usage": state.usage._asdict(),
        "role": settings.role,
        "parent": settings.parent,
        "request": request and {"id": request.id, "tool": request.tool, "input": request.input},
        "worktree": settings.worktree,
        "branch": settings.branch,
        "goal": state.goal and state.goal.text,
        "goal_status": state.goal and state.goal.status,
        "sandbox": settings.sandbox,
        "task": state.task,
        "repository": settings.repository,
        "ignored_files": list(state.ignored_files),
        "question": state.open_question,
        "paused_until": state.pause and moment(state.pause.until),
        "pause_reason": state.pause and state.pause.reason,
    }


def held_for(state: State) -> str | None:
    """What keeps a run with work out of the line for slots."""
    if state.awaits:
        return f"waiting for {listed(state.awaits)}"
    if state.open_question:
        return one_line(printable(f"asks: {state.open_question}"))
    return state.pause and printable(f"paused until {moment(state.pause.until)} by {state.pause.reason}")


def _ended_jobs(state: State) -> str | None:
    return (
        f"its background jobs were ended with its Pi: {printable(listed(state.ended_jobs))}"
        if state.ended_jobs
        else None
    )


def _activity(state: State, current: Phase) -> str | None:
    if current == "queued":
        return held_for(state) or "waiting for a slot"
    if state.request:
        return f"asks to run {summarize_call(state.request.tool, state.request.input)}"
    return state.dialog or held_for(state) or state.activity


def _timestamp(at: float) -> str:
    """ISO 8601 in UTC, which sorts as text."""
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(at))}.{int(at % 1 * 1e6):06d}Z"
