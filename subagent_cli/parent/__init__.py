"""What serves a parent agent: the process that a Pi keeps, Claude Code's hooks, notices for Codex, and MCP."""
