#!/usr/bin/env bash
# Run this on `night` once all shards have ended. After a conflict, resolve it, commit, and run this again.
set -euo pipefail
git fetch --prune origin
for branch in $(git for-each-ref --format='%(refname:short)' 'refs/remotes/origin/pr/night-*'); do
    git merge --no-edit "$branch"
done
# Each shard has checked only its own changes.
python3 -m unittest -q
