"""`subagent mcp`: the library as tools for any client of the Model Context Protocol."""
