"""A child's calls and words, as others are shown them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_OUTPUT_SHOWN = 4000
_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_GAP = rf"[^\w#{_BREAKS}]*+"
_OUR_LINE = rf"(?<![^{_BREAKS}]){_GAP}(##|The subagent){_GAP}[0-9a-f]{{6}}(?!\w)"


def one_line(text: str, width: int = 120) -> str:
    line = " ".join(text[: width * 10].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def printable(text: str) -> str:
    """Without what could move a cursor, end a line or turn the text round."""
    return "".join(each if each.isprintable() else " " for each in text)


def named(handle: str, name: str | None) -> str:
    """A run, as an error names it."""
    return f"{name} {handle}" if name else handle


def labelled(handle: str, name: str | None) -> str:
    """A run, as a heading or a list names it."""
    return f"{handle} {name}" if name else handle


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class FailedCommand(NamedTuple):
    """`words` say that a command has failed, and hold the end of its `output`."""

    words: str
    output: str = ""
    was_not_found: bool = False


class Exit(NamedTuple):
    """How a command has ended. If it was cut for its silence, that lasted for `quiet` seconds."""

    status: int
    output: str
    quiet: float = 0.0

    @property
    def was_not_found(self) -> bool:
        """The shell's statuses for a program that cannot be run, or is not there."""
        return self.status in (126, 127)

    def failure(self, what: str, command: str) -> str | None:
        """Words for a check or a set-up that failed, with the end of its output."""
        if not (self.status or self.quiet):
            return None
        how = f"failed with exit status {self.status}" if self.status > 0 else f"failed with signal {-self.status}"
        if self.quiet:
            how = f"was ended, since {silent_for(self.quiet)}"
        end = self.output[-_OUTPUT_SHOWN:].replace("\0", "").strip()
        return f"the {what} `{command}` {how}" + (f":\n{end}" if end else "")


def silent_for(seconds: float) -> str:
    duration = f"{seconds / 60:g}m" if seconds % 60 == 0 else f"{seconds:g}s"
    return f"it printed nothing and did nothing for {duration} (--max-quiet)"


def ways_to_accept(handle: str) -> str:
    return f"`subagent diff {handle} --protected` shows those changes, and `subagent accept {handle}` accepts them."


def cut_patch(patch: str, longest: int) -> str:
    return patch if len(patch) <= longest else f"{patch[:longest]}\n[The rest of the diff is left out.]"


def summarize_call(tool: str, arguments: Mapping[str, Any]) -> str:
    subject = next((arguments[key] for key in ("command", "pattern", "path") if key in arguments), None)
    return one_line(tool if subject is None else f"{tool}: {subject}")


def no_images(model: str | None, images: Sequence[Mapping[str, str]]) -> str:
    names = listed([image["name"] for image in images])
    return f"{model} takes no images, or Pi is set to block them, so it would not see {names}"


def unforged(text: str) -> str:
    """The text, with a backslash before each line that could pass for our heading over a run's words."""
    return re.sub(_OUR_LINE, r"\\\g<0>", text)


def quoted(text: str) -> str:
    """A child can neither close the quotation nor open another, however it spells the tag."""
    inert = re.sub(r"(?i)<(?=[^\w<]*subagent[^a-z<]?output)", r"<\\", text)
    return f"<subagent-output>\n{inert}\n</subagent-output>"
