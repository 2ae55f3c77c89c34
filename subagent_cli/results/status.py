"""A run at one moment, as plain data. A worker can use this, where the library's dataclasses would cost it a MiB."""

import time
from typing import Any

from ..core.calls import listed, printable, summarize_call
from ..core.durations import format_duration, moment
from ..core.settings import Settings
from ..core.state import Phase, State, held_for, is_asleep, phase
from ..store.paths import RunFolder


def status_fields(run: RunFolder, settings: Settings, state: State, *, has_worker: bool) -> dict[str, Any]:
    now, current = time.time(), phase(state, has_worker=has_worker)
    working = current in ("busy", "blocked", "starting", "queued")
    quiet = max(0.0, now - state.activity.last_at)
    worked = state.turn.worked if state.turn else 0.0
    if state.turn and current == "busy":
        worked += quiet
    request = state.approvals.request if current == "blocked" else None
    return {
        "handle": run.handle,
        "name": state.name,
        "state": current,
        "age": format_duration(now - settings.created_at),
        "cwd": settings.cwd,
        "model": state.model.name or settings.models.name,
        "thinking": state.model.thinking or settings.models.thinking,
        "pending": len(state.pending),
        "session": settings.session,
        "created_at": _timestamp(settings.created_at),
        "tmux_session": run.tmux_session,
        "transcript": run.transcript,
        "turns": state.turns,
        "outcome": state.last.outcome,
        "activity": _activity(state, current) if working else None,
        "activity_seconds": round(max(0.0, now - state.activity.since), 1) if working else 0.0,
        "turn_seconds": round(worked if state.unfinished else state.last.seconds, 1),
        "quiet_seconds": round(quiet, 1),
        "asleep": is_asleep(state, has_worker=has_worker),
        "error": state.cause and str(state.cause),
        "notice": "; ".join(filter(None, [state.process.notice, _ended_jobs(state)])) or None,
        "usage": state.usage._asdict(),
        "role": settings.role,
        "parent": settings.family.parent,
        "request": request and {"id": request.id, "tool": request.tool, "input": request.input},
        "worktree": settings.worktree and settings.worktree.path,
        "branch": settings.branch,
        "goal": state.goal and state.goal.text,
        "goal_status": state.goal and state.goal.status,
        "sandbox": bool(settings.sandbox),
        "task": state.task,
        "item": settings.item,
        "repository": settings.repository,
        "ignored_files": list(state.ignored_files),
        "landing": state.landing and state.landing.result,
        "question": state.open_question,
        "paused_until": state.pauses.current and moment(state.pauses.current.until),
        "pause_reason": state.pauses.current and state.pauses.current.reason,
    }


def _ended_jobs(state: State) -> str | None:
    jobs = state.process.ended_jobs
    return f"its background jobs were ended with its Pi: {printable(listed(jobs))}" if jobs else None


def _activity(state: State, current: Phase) -> str | None:
    if current == "queued":
        return held_for(state) or "waiting for a slot"
    if state.approvals.request:
        return f"asks to run {summarize_call(state.approvals.request.tool, state.approvals.request.input)}"
    return state.process.dialog or held_for(state) or state.activity.text


def _timestamp(at: float) -> str:
    """ISO 8601 in UTC, which sorts as text."""
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(at))}.{int(at % 1 * 1e6):06d}Z"
