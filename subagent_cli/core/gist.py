"""The gist of an answer: what it says was done, and above all what it says was not."""

import re

from .calls import one_line, printable

_LONGEST, _LONGEST_SENTENCE, _READ = 300, 140, 20_000
_CODE = re.compile(r"(?ms)^\s*```.*?(^\s*```|\Z)")
_MARKUP = re.compile(r"^\s*(#+|[-*+>]|\d+[.)])\s+|\*\*")
_CHEER = re.compile(r"(?i)\W*((all )?(done|set)|perfect|great|excellent|sure|ok(ay)?|success|summary|changes)?\W*")
_ADMISSION = re.compile(
    r"(?i)\b((did|do|have|has|had|could|can|was|were|is|are)(n['’]t| not)|can['’]?(no)?t|unable"
    r"|not (yet|able|run|tested)|no (new )?tests?|untested|skipp(ed|ing)|todo|stub(bed)?|placeholder|hard-?coded"
    r"|workaround|disabled|gave up|left (out|for|as|to do)|still (fails?|failing|needs?)|remains?|out of scope"
    r"|(tests?|checks?|builds?) (fails?|failed)|(is|are) (still )?(missing|broken|failing)|incomplete|partial(ly)?"
    r"|not (done|implemented|covered|handled|included)|remaining|limitations?|known issues?|caveats?)\b"
)


def sentences(answer: str) -> list[str]:
    """Its prose, without code, cheers and lines that only introduce others."""
    lines, takes_items = list[str](), False
    for line in filter(str.strip, _CODE.sub("", answer[:_READ]).splitlines()):
        bare = _MARKUP.sub("", line).strip()
        if takes_items and _MARKUP.match(line) and not line.lstrip().startswith(("#", "**")):
            lines[-1] += f"{' ' if lines[-1].endswith(':') else '; '}{bare.replace('. ', ', ').rstrip('.')}"
        else:  # A heading such as "Not done:" stays with its list, which would otherwise read as done.
            takes_items = (bare.endswith(":") or line.lstrip().startswith("#")) and bool(_ADMISSION.search(bare))
            lines.append(f"{bare.rstrip(':')}:" if takes_items else bare)
    found = (" ".join(printable(each).split()) for line in lines for each in re.split(r"(?<=[.!?])\s+", line))
    return [each for each in found if not (_CHEER.fullmatch(each) or each.endswith(":"))]


def admissions(answer: str) -> list[str]:
    return [one_line(each, _LONGEST_SENTENCE) for each in sentences(answer) if _ADMISSION.search(each)]


def gist(answer: str, *later: str) -> str:
    """Of `later` answers, only what they admit counts."""
    opening = [one_line(each, _LONGEST_SENTENCE) for each in sentences(answer)[:1]]
    parts = dict.fromkeys([*opening, *(each for text in (answer, *later) for each in admissions(text))])
    return one_line(" ".join(parts) or printable(answer), _LONGEST)
