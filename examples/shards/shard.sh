#!/usr/bin/env bash
# shard.sh I N FOLDER: run shard I of N, keep its state in FOLDER, and push its branch.
set -euo pipefail
branch=pr/night-$1of$2

# In a tmux server that is already running, children would be outside the job's limits, and would die with whichever
# job started that server. The path must be short, since a socket's address holds only about 100 bytes.
unset TMUX
TMUX_TMPDIR=$(mktemp -d /tmp/shard.XXXXXX)
# SUBAGENT_HOME would also hide your config.
unset SUBAGENT_HOME
export TMUX_TMPDIR XDG_STATE_HOME=$3 SUBAGENT_SESSION=shard-$1
trap 'subagent stop --all; rm -rf "$TMUX_TMPDIR"' EXIT
trap 'exit 143' TERM

status=0
subagent batch plan.toml --shard "$1/$2" --wait || status=$?
subagent report
if [ -n "$(git rev-list --ignore-missing -1 "$branch" ^HEAD)" ]; then
    git push --force origin "$branch"    # A shard that has lost its folder starts over.
fi
exit "$status"
