"""Several models review the uncommitted changes. Give the models as arguments.

Findings about the same line are merged, and those with the most votes come first.
"""

import sys
from collections import defaultdict

from pydantic import BaseModel

from subagent_cli import Session


class Finding(BaseModel):
    file: str
    line: int
    problem: str


class Review(BaseModel):
    findings: list[Finding]


found = defaultdict(list)
with Session("panel") as session:
    task = "Review the uncommitted changes."
    runs = [session.spawn(task, role="review", model=model, schema=Review, max_cost=1) for model in sys.argv[1:]]
    for turn in session.as_completed(runs, timeout="20m"):
        if not turn.ok:
            sys.exit(f"{turn.handle}: {turn.outcome}: {turn.error}")
        for finding in turn.data.findings:
            found[finding.file, finding.line].append(finding.problem)

for (file, line), problems in sorted(found.items(), key=lambda item: -len(item[1])):
    print(f"{file}:{line} ({len(problems)} votes): {'; '.join(sorted(set(problems)))}")
