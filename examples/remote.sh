#!/usr/bin/env bash
# Runs a child on the machine `box`, in its clone ~/shop, and retries when the link fails. Run it in your own clone.
set -euo pipefail

remote() {    # remote 'ARGUMENTS' [TEXT]
    local output status
    for _ in {1..20}; do
        status=0
        output=$(ssh -o BatchMode=yes -o ConnectTimeout=15 -o ServerAliveInterval=15 box \
            ". ~/.subagent-env && cd ~/shop && subagent $1" <<<"${2-}") || status=$?
        [ "$status" = 255 ] || break
        sleep 5
    done
    printf '%s\n' "$output"
    return "$status"
}

remote 'spawn --name prices --worktree --idempotency-key prices-1 -' 'Make `parse()` accept "$5" and "5 USD"'
remote 'send prices --idempotency-key prices-2 -' "Don't add a dependency"
remote 'wait prices' > answer.md
remote 'send prices --idempotency-key prices-3 --wait -' 'What is still untested?' > untested.md
remote 'land prices --branch pr/prices'
git fetch box:~/shop pr/prices:pr/prices
