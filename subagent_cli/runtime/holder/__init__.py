"""One process for a session's runs that only wait: those that are queued, paused, asking or asleep."""
