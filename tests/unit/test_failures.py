"""Sorting providers' failures, and choosing a model after them."""

import pytest

from subagent_cli.core import events as ev
from subagent_cli.core.failures import Cause, Fault, Response, fault_of, kind_of
from subagent_cli.core.fold import apply
from subagent_cli.core.limits import Limits, over_budget, reached
from subagent_cli.core.routes import Hold, Pause, choose, pause_after
from subagent_cli.core.state import Detour, Model, OpenTurn, Pauses, State
from subagent_cli.core.usage import Tally
from subagent_cli.store import upgrade

NOW = 1_800_000_000.0  # 2027-01-15T08:00:00Z
QUOTA = "You exceeded your current quota, please check your plan and billing details."
MESSAGES = {
    "limit": [
        '429 {"type":"error","error":{"type":"rate_limit_error","message":"This request would exceed your limit."}}',
        "Codex error: The usage limit has been reached",
        "You have hit your ChatGPT usage limit (plus plan). Try again in ~120 min.",
        "subscription_sharing_usage_limit_exceeded",
        "You have exhausted your capacity on this model. Resets in 5h 18m.",
        f'{{"error":{{"code":429,"message":"{QUOTA}","status":"RESOURCE_EXHAUSTED"}}}}',
        "429 Rate limit reached for gpt-4o. Add a payment method at https://platform.openai.com/account/billing.",
        '400 {"error":{"type":"invalid_request_error","message":"You have reached your specified API usage limits."}}',
        "Throttling error: Too many tokens, please wait before trying again.",
        "429 status code (no body)",
        "429 Too many requests for this API key",
    ],
    "outage": [
        '529 {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}',
        '{"type":"error","error":{"type":"api_error","message":"Internal server error"}}',
        "503 The model is currently experiencing high demand.",
        "502 <html><title>Bad gateway</title></html>",
        "Connection error.",
        "fetch failed",
        "Request timed out.",
        "read ECONNRESET",
        "Anthropic stream ended before message_stop",
        "WebSocket closed 1006",
        "503 The authentication service is temporarily unavailable",
        "OAuth refresh failed for anthropic: fetch failed",
    ],
    "account": [
        '401 {"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}',
        "401 Incorrect API key provided: sk-…",
        f"429 {QUOTA}",
        '400 {"error":{"message":"Your credit balance is too low to access the Anthropic API."}}',
        "402 Insufficient credits",
        "403 Forbidden",
        "404 The model `gpt-9` does not exist or you do not have access to it.",
        "OAuth token refresh failed for anthropic",
    ],
    "request": [
        '400 {"error":{"type":"invalid_request_error","message":"prompt is too long: 250429 tokens > 200000 maximum"}}',
        "400 This model's maximum context length is 128000 tokens. However, your messages resulted in 500 more.",
        "429 Request too large for gpt-4o on tokens per min (TPM): Limit 30000. See platform.openai.com/rate-limits.",
        "400 Invalid schema for function 'bash': 'timeout' is not of type 'object'.",
        "400 Invalid schema for function 'get_rate_limit': 'api_key' is not of type 'object'.",
        "400 messages.503.content: text content blocks must be non-empty",
        "Provider finish_reason: content_filter",
        "the model gave no answer, though it was asked for one",
        "the model stopped 3 times in a row with neither an answer nor a tool call",
    ],
}


@pytest.mark.parametrize(("kind", "message"), [(kind, each) for kind, group in MESSAGES.items() for each in group])
def test_the_kind_of_a_failure(kind, message):
    assert kind_of(message) == kind


@pytest.mark.parametrize(
    ("message", "response", "seconds"),
    [
        ("no", Response(429, {"retry-after": "3600"}), 3600),
        ("no", Response(503, {"retry-after": "Fri, 15 Jan 2027 08:02:00 GMT"}), 120),
        ("no", Response(429, {"retry-after": "2", "retry-after-ms": "1500"}), 1.5),
        ("no", Response(429, {"anthropic-ratelimit-unified-reset": "1800000900"}), 900),
        ("The usage limit has been reached", Response(resets_at=NOW + 77), 77),
        ("You have hit your ChatGPT usage limit (plus plan). Try again in ~120 min.", Response(), 7200),
        ("Resets in 5h 18m.", Response(), 19080),
        ("429 Please try again in 6m0s.", Response(), 360),
        ("429 Please try again in 250ms.", Response(), 0.25),
        ('429 {"retryDelay": "34s"}', Response(), 34),
        ("429 Please retry after 20 seconds.", Response(), 20),
        ("429", Response(429, {"retry-after": "soon"}), None),
        ("429", Response(429, {"retry-after": "0"}, resets_at=NOW * 1000), None),
        ("401", Response(401, {"retry-after": "60"}), None),
    ],
)
def test_the_reset_time(message, response, seconds):
    assert fault_of(message, response, NOW).retry_at == (seconds and NOW + seconds)


@pytest.mark.parametrize(
    "cause",
    [
        Fault("limit", "no [really]", NOW).cause(),
        Fault("outage", "503").cause(has_waited=True),
        Cause("no", "account"),
        Cause("400 no such field [x]", "request"),
        reached(Limits(max_steps=1), Tally(), steps=1),
        over_budget(2.5),
    ],
)
def test_a_cause_that_a_release_stored_as_a_sentence_opens_as_data(cause):
    opened = upgrade.event({"event": "turn_ended", "outcome": "error", "error": str(cause)})["cause"]
    assert (str(opened), opened.kind, opened.retry_at, opened.limit) == (str(cause), *cause[1:3], cause.limit)


def test_the_delay_grows_only_with_tries_that_came_after_a_pause():
    fault, pause, now, delays = Fault("outage", "503"), None, NOW, []
    for _ in range(9):
        pause = pause_after(fault, pause, now)
        assert pause_after(fault, pause, now + 1) == pause
        delays.append(pause.until - now)
        now = pause.until
    assert delays == [5, 10, 20, 40, 80, 160, 320, 600, 600]
    assert pause_after(fault, pause, now + 86400).tries == 0


def test_only_paused_time_counts_against_retry_for():
    state = State()
    steps = [
        (ev.Accepted("a", "prompt", "task"), 1),
        (ev.Paused(0, ""), 10),
        (ev.Unpaused(), 12),
        (ev.Paused(0, ""), 99),
    ]
    waited = [(state := apply(state, (event, at, 0))).pauses.seconds(100) for event, at in steps]
    assert waited == [0, 90, 2, 3]


def test_choosing_a_model():
    soon, late, over = (Pause(NOW + seconds, Fault("limit", "429")) for seconds in (10, 20, -1))

    def chosen(pauses, retry_for=60, state=None, on_trial=()):
        return choose(state or State(), "ab", pauses, NOW, retry_for, on_trial)

    def after(**faults):
        return State(turn=OpenTurn(0, 0, faults=tuple(faults.items())))

    assert (chosen({}), chosen({"a": soon}), chosen({"a": over})) == ("a", "b", "a")
    assert chosen({"a": late, "b": soon}) == Hold("b", soon, False)
    assert chosen({"a": over, "b": soon}, on_trial="a") == Hold("a", over, False)
    # After a laptop's sleep, the time is spent, and yet the model is tried once more.
    waited = State(pauses=Pauses(since=NOW - 61))
    assert (chosen({"a": soon, "b": soon}, state=waited).is_over, chosen({"a": over}, state=waited)) == (True, "a")
    on_b = State(model=Model(detour=Detour("b", None, "a", None)))
    assert (chosen({}, state=on_b), chosen({}, state=on_b._replace(turn=OpenTurn(0, 0)))) == ("a", "b")
    assert chosen({"b": soon}, state=after(a="account")) == Hold("b", soon, False)
    assert chosen({}, state=after(a="account", b="account")) is None
    assert (chosen({"a": soon, "b": soon}, None), chosen({"b": soon}, None, after(a="limit"))) == ("a", "b")
    assert chosen({}, None, after(a="limit", b="outage")) is None
