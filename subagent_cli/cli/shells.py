"""Completions as each shell takes them. Typer would give a name to bash unquoted, and to zsh as code."""

import re

from typer._click.shell_completion import CompletionItem, add_completion_class
from typer._completion_classes import BashComplete, ZshComplete

from ..system.caller import PROCESS
from .output import inert


class _Bash(BashComplete):
    def format_completion(self, item: CompletionItem) -> str:
        """Within a quote that the person has opened, bash keeps that, and closes it."""
        words = PROCESS.env["COMP_WORDS"].split("\n")
        quote = "".join(words[int(PROCESS.env["COMP_CWORD"]) :][:1])[:1]
        if quote == "'":
            return str(item.value).replace("'", "'\\''")
        if quote == '"':
            return re.sub(r'["$`\\]', r"\\\g<0>", item.value).replace("!", '"\\!"')
        return re.sub(r"[^\w@%+,./\x80-\U0010ffff-]", r"\\\g<0>", item.value)


class _Zsh(ZshComplete):
    def complete(self) -> str:
        items = [self.format_completion(item) for item in self.get_completions(*self.get_completion_args())]
        return f"local -a found; found=({' '.join(items)}); _describe value found" if items else "_files"

    def format_completion(self, item: CompletionItem) -> str:
        entry = re.sub(r"[:\\]", r"\\\g<0>", item.value) + (f":{inert(item.help)}" if item.help else "")
        return "$'" + "".join(f"\\x{byte:02x}" for byte in entry.encode(errors="replace")) + "'"


def quote_for_shells() -> None:
    add_completion_class(_Bash, "bash")
    add_completion_class(_Zsh, "zsh")
