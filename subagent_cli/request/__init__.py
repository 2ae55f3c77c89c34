"""From what a user asks for, in options, plans and the config, to the settings of a run."""
