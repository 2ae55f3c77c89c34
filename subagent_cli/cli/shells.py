"""Completions as each shell takes them. Typer would give a name to bash unquoted, and to zsh as code."""

import re

from typer._click.shell_completion import CompletionItem, add_completion_class, split_arg_string
from typer._completion_classes import BashComplete, FishComplete, ZshComplete

from ..core.display import inert
from ..system.caller import PROCESS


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


class _FromLine:
    def get_completion_args(self) -> tuple[list[str], str]:
        """A mark at the cursor tells a space that ends a word from one within a name."""
        *words, last = split_arg_string(PROCESS.env.get("_TYPER_COMPLETE_ARGS", "") + "\0")
        return words[1:], last.removesuffix("\0")


class _Fish(_FromLine, FishComplete):
    pass


class _Zsh(_FromLine, ZshComplete):
    def complete(self) -> str:
        items = [self.format_completion(item) for item in self.get_completions(*self.get_completion_args())]
        return f"local -a found; found=({' '.join(items)}); _describe value found" if items else "_files"

    def format_completion(self, item: CompletionItem) -> str:
        entry = re.sub(r"[:\\]", r"\\\g<0>", item.value) + (f":{inert(item.help)}" if item.help else "")
        return "$'" + "".join(f"\\x{byte:02x}" for byte in entry.encode(errors="replace")) + "'"


def quote_for_shells() -> None:
    add_completion_class(_Bash, "bash")
    add_completion_class(_Zsh, "zsh")
    add_completion_class(_Fish, "fish")
