"""`subagent send`."""

from ..api.run import seconds
from ..api.session import Session
from ..core.errors import InputError
from ..system.caller import PROCESS
from . import output
from .finding import find
from .parameters import Files, Handle, Json, Raw, SessionName, Timeout, argument, option, read_prompts, switch


def send_command(
    run: Handle,
    words: list[str] | None = argument("MESSAGE...", "The text; - reads stdin."),
    follow_up: bool = switch("--follow-up", "Hold it until the child has finished its current work."),
    files: Files = None,
    idempotency_key: str | None = option("KEY", "Make a retry safe: the same key sends the message only once."),
    wait: bool = switch("--wait", "Wait, and print the answer to this message."),
    timeout: Timeout = None,
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Send a child a message.

    An idle child starts work on it. A busy child reads it after its current step.

    \b
    Examples:
      subagent send review "Focus on error handling"
      subagent send review --follow-up --wait "Then summarize"
    """
    if timeout and not wait:
        raise InputError("--timeout needs --wait")
    limit = seconds(timeout)
    owner = Session(session)
    child = find(owner, run)
    messages = read_prompts(words or ())
    receipt = child.send(*messages, files=files or (), follow_up=follow_up, idempotency_key=idempotency_key)
    if not wait and PROCESS.agents_session and child.status().session != owner.name:
        output.hint(
            f"{child.handle} is another session's, so its answer will come to you only through `subagent wait`."
        )
    for warning in receipt.warnings:
        output.warning(warning)
    if wait:
        from .answers import Progress, show_turn

        with Progress(as_json) as progress:
            turn = receipt.wait(limit, progress=progress)
        return show_turn(turn, as_json=as_json, raw=raw)
    if as_json:
        output.emit({"handle": receipt.handle, "result": receipt.delivery, "id": receipt.id})
    else:
        output.result(f"{receipt.handle} {receipt.delivery}")
    return 0
