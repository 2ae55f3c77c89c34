#!/usr/bin/env bash
# Three children try the task in its argument, and the first result that passes the check is applied.
# A child that changes nothing does not win while another is still trying.
set -euo pipefail
export SUBAGENT_SESSION=best-$$
trap 'subagent stop --all >/dev/null' EXIT
for _ in 1 2 3; do
    subagent spawn -q --role implement --worktree --check "pytest -q" --max-cost 2 "$1" >/dev/null
done
winner=$(subagent wait --all --first-ok --json --timeout 1h | jq -r .handle)
test -n "$(subagent diff "$winner" --stat)"    # if none has a result, keep the attempts
subagent apply "$winner"
subagent rm --all --force
