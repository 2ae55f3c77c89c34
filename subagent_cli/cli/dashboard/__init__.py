"""The screen of `subagent top`, which is also that of `/subagent` in a parent Pi."""
