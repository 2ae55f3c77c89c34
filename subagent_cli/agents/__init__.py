"""What is put into Claude Code and Codex, so that they can be parents."""
