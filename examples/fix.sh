#!/usr/bin/env bash
# A child fixes the code in a worktree, so your files change only once the tests pass there.
set -euo pipefail
export SUBAGENT_SESSION=fix-$$
run=$(subagent spawn -q --role implement --worktree --check "pytest -q" --max-fixes 5 --max-cost 2 \
    "Make the tests pass.")
subagent wait "$run" --timeout 1h
subagent apply "$run"
subagent rm "$run"
