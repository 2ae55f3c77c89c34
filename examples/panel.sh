#!/usr/bin/env bash
# Several models review the uncommitted changes. Give the models as arguments.
# Findings about the same line are merged, and those with the most votes come first.
set -euo pipefail
export SUBAGENT_SESSION=panel-$$
schema=$(mktemp)
trap 'subagent stop --all >/dev/null; rm "$schema"' EXIT
cat > "$schema" <<'JSON'
{"type": "object", "required": ["findings"], "properties": {"findings": {"type": "array", "items": {
  "type": "object", "required": ["file", "line", "problem"],
  "properties": {"file": {"type": "string"}, "line": {"type": "integer"}, "problem": {"type": "string"}}}}}}
JSON

for model in "$@"; do
    subagent spawn -q --role review --model "$model" --schema "$schema" --max-cost 1 \
        "Review the uncommitted changes." >/dev/null
done
subagent wait --all --json --timeout 20m | jq -rs '
    [.[].data.findings[]?] | group_by([.file, .line]) | sort_by(-length)[]
    | "\(.[0].file):\(.[0].line) (\(length) votes): \(map(.problem) | unique | join("; "))"'
