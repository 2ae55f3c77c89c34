"""The folders that children work in: what git ignores, who may write where, and worktrees."""
