"""Why a turn or a run fell short. For a failed request, also when it is worth another try."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from .durations import moment
from .errors import RunError

ErrorKind = Literal["limit", "outage", "account", "request"]
"""The ways in which a request to a model fails."""
CauseKind = Literal[
    ErrorKind, "unanswered", "budget", "over_limit", "held_back", "protected", "review", "loop", "other"
]

# The first row that matches decides. The text begins with the HTTP status, where that is known.
_TABLE: tuple[tuple[ErrorKind, str], ...] = (
    ("request", r"prompt is too long|context.?(length|window)|request too large|exceeds the maximum number of tokens"),
    ("request", r"invalid schema"),  # It quotes the names of a tool's arguments, which may be anything.
    ("outage", r"^ .*(oauth|token|login|refresh).*(timed? ?out|timeout)"),  # The login is still good.
    ("account", r"is not available on .{0,40}plan|provider is not configured"),
    # Some of these also speak of billing, or come with the status 400.
    ("limit", r"rate.?limit|usage.?limit|resource.?exhausted|reached .{0,40}(allowance|limit)|hit your .{0,30}limit"),
    ("account", r"insufficient.(quota|credits|balance|funds)|credit balance|billing|out of (budget|extra usage)"),
    ("limit", r"^429 "),
    ("outage", r"^(408|409|5\d\d) |^ .*(fetch failed|\bE(CONN\w+|PIPE|NOTFOUND|AI_AGAIN|TIMEDOUT)\b)"),
    ("account", r"api.?key|authentication|unauthorized|oauth|token.{0,20}expired|model.not.found|not_found_error"),
    ("account", r"^40[1-4] "),
    ("request", r"^4\d\d "),
    ("limit", r"too many requests|quota|throttl|resets in"),
    ("outage", r"overloaded|unavailable|at capacity|high demand|server.?(error|busy)|internal.?error|api_error"),
    ("outage", r"connect|network|socket|timed?.?out|terminated|other side closed|upstream|getaddrinfo"),
    ("outage", r"stream.{0,30}(ended|failed|interrupted)|provider returned"),
    ("outage", r"finish_reason: error|retry your|try (your request )?again"),
)
_NEVER_PASSES = "|".join([*(pattern for _, pattern in _TABLE[:2]), r"^40[13]\b"])
_STATUS = r"(?:[^\d{]{0,40}[ (])?([45]\d\d)\b(?![.,]\d)"
_NAMES = {"limit": "a provider's limit", "outage": "an outage", "account": "a bad key or bill"}
_HAS_WAITED = "the run has waited for as long as --retry-for allows"
_MAY_WAIT = "use --retry-for to wait until it is over"
_UNITS = {"ms": 0.001, "d": 86400, "h": 3600, "m": 60, "s": 1}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|[dhms])[a-z]*"
_DELAY = rf"(?i)(?:(?:try again|retry|resets?) (?:in|after)|retryDelay|server requested)\W{{1,8}}((?:{_AMOUNT},? ?)+)"
_LONGEST = 400 * 86400.0


class Response(NamedTuple):
    """What came with a failure beside its message. `resets_at` is from the body."""

    status: int | None = None
    headers: Mapping[str, str] = {}
    resets_at: float | None = None
    is_retried: bool = False
    """Pi holds it to be worth another try."""


class Cause(NamedTuple):
    """Rules look at its kind and its other facts, and never at its words."""

    message: str
    kind: CauseKind = "other"
    retry_at: float | None = None
    has_waited: bool | None = None
    """Whether the run has waited for the provider for as long as it may. None where waiting was not in question."""
    limit: str | None = None
    """The option whose limit was reached."""

    @property
    def error_kind(self) -> ErrorKind:
        """The kind of request failure, for a turn that ended as an error."""
        return self.kind if self.kind in ("limit", "outage", "account") else "request"

    def __str__(self) -> str:
        if self.kind in ("limit", "outage") and self.has_waited is not None:
            until = f" until {moment(self.retry_at)}" if self.retry_at else ""
            return f"{self.message} [{_NAMES[self.kind]}{until}; {_HAS_WAITED if self.has_waited else _MAY_WAIT}]"
        if self.kind == "account" and kind_of(self.message) != "account":
            return f"{self.message} [{_NAMES['account']}]"
        return self.message


class Fault(NamedTuple):
    """A request has failed."""

    kind: ErrorKind
    message: str
    retry_at: float | None = None

    def cause(self, *, has_waited: bool = False) -> Cause:
        return Cause(self.message, self.kind, self.retry_at, has_waited)

    @property
    def passes(self) -> bool:
        """Whether waiting may help."""
        return self.kind in ("limit", "outage")


def kind_of(message: str, status: int | None = None) -> ErrorKind:
    stated = re.match(_STATUS, message)
    text = f"{status or (stated[1] if stated else '')} {message[:4000]}"
    return next((kind for kind, pattern in _TABLE if re.search(pattern, text, re.IGNORECASE)), "request")


def fault_of(message: str, response: Response, now: float) -> Fault:
    kind = kind_of(message, response.status)
    if response.status == 402 and "retry-after" in response.headers:  # Requests in flight hold the credit.
        kind = "limit"
    elif response.is_retried and kind != "limit" and not _misleads_pi(message, response.status):
        kind = "outage"
    fault = Fault(kind, message)
    times = _stated_times(message, response, now) if fault.passes else []
    return fault._replace(retry_at=next((at for at in times if at and now < at < now + _LONGEST), None))


def _misleads_pi(message: str, status: int | None) -> bool:
    """Pi goes by words such as "timeout" and numbers such as 502, which a refusal may merely quote."""
    if re.search(_NEVER_PASSES, message, re.IGNORECASE):
        return True
    stated = re.match(_STATUS, message)
    is_refusal = str(status or (stated and stated[1])).startswith("4")
    rest = message[stated.end() :] if stated else message
    without_numbers, count = re.subn(r"\b(429|5\d\d)\b", "", rest)
    return is_refusal and count > 0 and kind_of(without_numbers) not in ("limit", "outage")


def _stated_times(message: str, response: Response, now: float) -> list[float | None]:
    def header(name: str, scale: float = 1, since: float = now) -> float | None:
        value = response.headers.get(name, "").strip()
        return since + float(value) * scale if re.fullmatch(r"\d{1,12}(\.\d+)?", value) else None

    delay = re.search(_DELAY, message)
    seconds = sum(float(n) * _UNITS[unit] for n, unit in re.findall(_AMOUNT, delay[1].lower())) if delay else 0
    return [
        response.resets_at,
        header("retry-after-ms", 0.001),
        header("retry-after") or _date(response.headers.get("retry-after")),
        header("anthropic-ratelimit-unified-reset", since=0) if response.status == 429 else None,
        now + seconds,
    ]


def _date(text: str | None) -> float | None:
    if not text:
        return None
    from email.utils import mktime_tz, parsedate_tz  # It would add to the memory of every worker.

    return mktime_tz(parts) if (parts := parsedate_tz(text)) and parts[0] < 10_000 else None


class FailureError(RunError):
    """The run fails with this cause."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(str(cause))
        self.cause = cause
