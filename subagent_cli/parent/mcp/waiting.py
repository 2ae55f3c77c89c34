"""The `wait` tool."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...api.aio import AsyncRun, AsyncSession
from ...core.calls import listed, named
from ...core.errors import InputError, Question, QuestionError, SubagentError, WaitTimeoutError
from ...results.turn import Turn
from ...results.types import Status
from .collecting import Collection
from .results import Client, ToolReply, check_offset, page, shortened, size

_LEAST = 300
"""Bytes of an answer that are worth showing."""


async def wait(
    session: AsyncSession,
    client: Client,
    tell: Callable[[str], None],
    runs: Sequence[str],
    timeout: float | None = None,
    turn: int | None = None,
    offset: int = 0,
) -> ToolReply:
    children = list(dict.fromkeys([await session.get(name) for name in runs]))
    if (turn or offset) and len(children) > 1:
        raise InputError("`turn` and `offset` take one run")
    seconds = min(client.patience, client.patience if timeout is None else timeout)
    with Collection(children, turn and int(turn)) as collection:
        return _result(client, await _gather(session, children, tell, seconds, turn), int(offset), collection)


class _Found(NamedTuple):
    turns: list[Turn]
    errors: dict[AsyncRun, SubagentError]
    questions: list[Question]
    left: list[Status]


async def _gather(
    session: AsyncSession, children: Sequence[AsyncRun], tell: Callable[[str], None], seconds: float, turn: int | None
) -> _Found:
    turns, errors, questions = list[Turn](), dict[AsyncRun, SubagentError](), list[Question]()

    def progress(status: Status) -> None:
        tell(f"{named(status.handle, status.name)}: {status.activity or status.state}")

    try:
        if turn:
            turns.append(await children[0].wait(seconds, turn=int(turn), progress=progress))
        else:
            async for ended in session.as_completed(children, seconds, progress=progress, on_error=errors.__setitem__):
                turns.append(ended)
    except QuestionError as error:
        questions = list(dict.fromkeys(error.questions))
    except WaitTimeoutError:
        pass
    over = {*(each.handle for each in turns), *(run.handle for run in errors)}
    left = [await run.status() for run in children if run.handle not in over]
    questions += [Question(each.handle, each.name, each.question) for each in left if each.question and not questions]
    return _Found(turns, errors, questions, left)


def _result(client: Client, found: _Found, offset: int, collection: Collection) -> ToolReply:
    turns, errors, questions, left = found
    result = ToolReply(client, {"turns": [], "errors": [], "questions": [], "working": []})
    result.is_error = bool(errors) or not all(each.ok for each in turns)
    working = [each for each in left if not each.question]
    result.data["working"] = [each.handle for each in working]
    if working:
        result.say(f"Still working: {listed(result.data['working'])}. Call wait again for these.")
    for status in [each for each in working if each.state == "blocked"][:5]:
        result.say(f"{status.handle} is blocked. Tell the person to look at it with `subagent top {status.handle}`.")
    unshown = []
    parts: list[Question | Turn | AsyncRun] = [*questions, *errors, *sorted(turns, key=lambda each: each.ok)]
    for index, part in enumerate(parts):
        if index and result.room < 2500:
            unshown.append(part.handle)
        elif isinstance(part, Turn):
            _add_turn(result, part, offset, len(parts) - index)
            collection.shown(part.handle, part)
        elif isinstance(part, Question):
            asked = shortened(part.question, max(_LEAST, result.room // 4))
            result.data["questions"].append(part._asdict() | {"question": asked})
            result.say(f"{part.handle} has a QUESTION. Answer with send, or ask the person.").quote(asked)
            collection.shown(part.handle, QuestionError("", [part]))
        else:
            result.data["errors"].append({"handle": part.handle, "error": shortened(str(errors[part]))})
            result.say(f"{part.handle} has NO ANSWER.").fail(str(errors[part]))
            collection.shown(part.handle, errors[part])
    if unshown:
        result.data["unshown"] = unshown
        result.say(f"There was no room for these, which have ended too. Call wait for them: {' '.join(unshown)}")
    return result


def _add_turn(result: ToolReply, turn: Turn, offset: int, sharers: int) -> None:
    check_offset(offset, len(turn.text))
    fields = shortened(vars(turn) | {"text": "", "data": None})
    result.data["turns"].append(fields)
    if turn.outcome == "completed":
        result.say(f"{turn.handle} completed turn {turn.turn}.")
    else:
        result.say(f"{turn.handle} DID NOT COMPLETE turn {turn.turn} ({turn.outcome}).")
        result.fail(turn.error or "", is_about_key=turn.error_kind == "account")
    for words, texts in (("Before that, something went wrong.", turn.setbacks), ("It has warnings.", turn.warnings)):
        if texts:
            result.say(words).quote(shortened("\n".join(texts)))
    room = max(_LEAST, result.room // sharers)
    fields["text"], following = page(turn.text, offset, room)
    fields["data"] = turn.data if size([turn.text, turn.data]) <= room else None
    if fields["text"]:
        result.quote(fields["text"])
    if following:
        fields["next_offset"] = following
        again = f'runs=["{turn.handle}"], turn={turn.turn}, offset={following}'
        result.say(f"The answer goes on: {following} of {len(turn.text)} characters so far. Call wait with {again}.")
