"""The folders that children work in: calls to git, what git ignores, and who may write where."""
