"""Commit messages: finding one in a child's reply, judging it, and making one where there is none."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .calls import printable

RUN_TRAILER, MODEL_TRAILER = "Subagent-Run", "Subagent-Model"
OPENING, CLOSING = "<commit-message>", "</commit-message>"

_WIDTH, _LONGEST_SUBJECT, _LONGEST_BODY = 72, 120, 4000
# Every `spawn` and worker imports these patterns, so they are compiled only when they are used.
_FENCE = r"[ \t]*```\w*[ \t]*\n"
_BLOCK = (
    rf"(?ms)(?:^(?P<fence>{_FENCE})?[ \t]*{OPENING}|(?<!`){OPENING}(?=.*{CLOSING}))"
    rf"(?P<text>(?:(?!{OPENING}).)*?)(?:{CLOSING}|\Z)(?(fence)(?:\s*```)?)"
)
_ESCAPE = r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))"
_JOINERS = "\u200c\u200d"  # Some scripts cannot be written without them.
_TRAILER = r"(?i)([a-z-]+-by|change-id|fixes|closes|refs|resolves|cc|link): \S.*"
_OURS = rf"(?i)\s*({RUN_TRAILER}|{MODEL_TRAILER})\s*:"
_STOPGAP = (
    r"(?i)\W*((wip|work in progress|checkpoint|tmp)\b(?!-).*|(fixup|squash|amend)! .*"
    r"|(temp|save|commit|changes?|updates?|fix(es)?|stuff|work|progress|test|subject|initial commit)\W*\d*|\W*)"
)
_CHAT = (
    r"(?i)\W*((all )?(done|perfect|great|excellent|sure|ok(ay)?|finished)(\s*[!.,:—]|\s+-|\s*$)"
    r"|(i|i['’](ve|m|ll)|here['’]s|here (is|are)|let me)\s)"
)


class Message(NamedTuple):
    subject: str
    body: str = ""
    trailers: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [self.subject, self.body, "\n".join(self.trailers)]))

    def with_trailers(self, trailers: Iterable[str]) -> "Message":
        return self._replace(trailers=list(dict.fromkeys([*self.trailers, *trailers])))


def split_reply(reply: str) -> tuple[str, str | None]:
    """The reply without its commit message, and that message. A reply that has nothing else says the message."""
    if not (blocks := list(re.finditer(_BLOCK, reply))):
        return reply, None
    last = blocks[-1]
    message = textwrap.dedent(last["text"]).strip()
    rest = "\n\n".join(filter(None, [reply[: last.start()].rstrip(), reply[last.end() :].strip()]))
    return rest or message or reply, message or None


def cleaned(text: str) -> str:
    """Without escape sequences, control characters, and what could turn the text round."""
    lines = re.sub(_ESCAPE, "", text).expandtabs(4).splitlines()
    kept = (
        "".join(each for each in line if each.isprintable() or each.isspace() or each in _JOINERS) for line in lines
    )
    return "\n".join(line.rstrip() for line in kept).strip("\n")


def parse(text: str) -> Message:
    """Trailers are gathered from wherever they stand. Ours are dropped, since they say which work a branch has."""
    subject, *lines = [line for line in cleaned(text).strip().split("\n") if not re.match(_OURS, line)] or [""]
    paragraphs, trailers = [], []
    for paragraph in (parts := re.split(r"\n{2,}", "\n".join(lines).strip("\n"))):
        prose, found = paragraph.split("\n"), list[str]()
        are_trailers = paragraph == parts[-1] and all(re.fullmatch(r"[\w-]+: \S.*(?<![.!?])", line) for line in prose)
        while prose and (are_trailers or re.fullmatch(_TRAILER, prose[-1])):
            found.insert(0, prose.pop())
        paragraphs.append("\n".join(prose))
        trailers += found
    body = "\n\n".join(filter(None, paragraphs))[:_LONGEST_BODY].rstrip()
    return Message(re.sub(r"(?i)^(#+ |subject: )", "", subject.strip()), body).with_trailers(trailers)


def is_fit(message: Message) -> bool:
    """Whether its subject describes a change, and is neither a stopgap such as `wip` nor chat."""
    subject = message.subject
    return len(subject) <= _LONGEST_SUBJECT and not (re.fullmatch(_STOPGAP, subject) or re.match(_CHAT, subject))


def choose(stated: str | None, committed: Sequence[str], task: str, otherwise: str) -> Message:
    """The message that the child has stated, or else those of its commits, or else one from its task."""
    commits = [*map(parse, committed)]
    if stated and is_fit(message := parse(stated)):
        message = message._replace(body=_wrapped(message.body))
    elif fit := [*dict.fromkeys((each.subject, each.body) for each in commits if is_fit(each))]:
        subject, *paragraphs = (part for each in fit for part in each if part)
        message = Message(subject, "\n\n".join(paragraphs))
    else:
        message = from_task(task, otherwise)
    return message.with_trailers(trailer for each in commits for trailer in each.trailers)


def from_task(task: str, otherwise: str) -> Message:
    """Its first line is the subject. If much of that has to be cut, the body has all of it."""
    lines = (" ".join(line.strip("#*-> ").split()) for line in cleaned(without_attachments(task)[:10_000]).split("\n"))
    if not (line := next(filter(None, lines), "")):
        return Message(printable(otherwise))
    if len(whole := line.rstrip(".:")) <= _WIDTH:
        return Message(whole or printable(otherwise))
    if len(short := _with_short_path(whole)) <= _WIDTH:
        return Message(short, _wrapped(line[:_LONGEST_BODY]))
    clauses = [line[: end.start()] for end in re.finditer(r"[.!?;:,] ", line[: _WIDTH + 1]) if end.start() >= 20]
    subject = clauses[-1] if clauses else textwrap.shorten(short, _WIDTH, placeholder="…")
    is_most = bool(clauses) and len(line) - len(subject) < _WIDTH // 2
    return Message(subject if len(subject) > 1 else line[:_WIDTH], "" if is_most else _wrapped(line[:_LONGEST_BODY]))


def _with_short_path(line: str) -> str:
    """If the line's longest word is a path, drop its first folders. Its end tells an item from the others."""
    word = max(line.split(), key=len)
    room = max(_WIDTH - len(line) + len(word), _WIDTH // 2)
    if len(word) <= room or "/" not in word:
        return line
    end = word[1 - room :]
    return line.replace(word, f"…{end[max(0, end.find('/')) :]}")


def without_attachments(task: str) -> str:
    return re.split(r'(?m)^<(?:file|image) name="', task, maxsplit=1)[0].strip()


def squashed(subject: str, parts: Sequence[Message]) -> Message:
    """One message for many commits. If those all begin alike, as with `fix:`, so does this."""
    prefixes = {found[0] if (found := re.match(r"\w+(\(.*?\))?: ", each.subject)) else "" for each in parts}
    if len(prefixes) == 1 and (prefix := prefixes.pop()) and not subject.startswith(prefix):
        subject = prefix + (subject[:1].lower() + subject[1:] if prefix.islower() else subject)
    subjects = dict.fromkeys(each.subject for each in parts)
    body = "\n".join(f"- {each}" for each in subjects)
    return Message(subject, body).with_trailers(trailer for each in parts for trailer in each.trailers)


def _wrapped(body: str) -> str:
    """Indented lines stay as they are, since they may be code."""

    def wrap(line: str) -> str:
        if len(line) <= _WIDTH + 8 or line.startswith(" "):
            return line
        indent = "  " if line.startswith(("- ", "* ")) else ""
        return textwrap.fill(line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)

    return "\n".join(map(wrap, body.split("\n")))
