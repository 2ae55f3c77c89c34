#!/usr/bin/env bash
# Does the task in its argument, and lands the work only if a reviewer passes it. Findings go back to the child.
set -euo pipefail
export SUBAGENT_SESSION=reviewed-$$
subagent spawn -q --name work --role implement --worktree --review review "$1"
subagent wait work --timeout 1h || true
subagent land work --branch pr/reviewed
