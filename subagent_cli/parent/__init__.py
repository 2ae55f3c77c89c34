"""What serves a parent agent: the process that a Pi keeps, Claude Code's hooks, notices for Codex, and MCP.

Pi's extension runs one process, `subagent watch --parent`, a private variant of `watch`. That process makes the
decisions, and holds a lock that says the session has a parent. The extension only relays and draws, and reads no state
files.

However Pi ends, the process sees its standard input close, and knows that the parent has left. If both are killed at
once, the workers notice the free lock within four seconds.

If the process cannot start or dies, Pi keeps working and says so once. A process that had been running is restarted, up
to three times.
"""
