"""The processes that carry a run: its worker, its session's holder, and starting and ending them.

A worker loads all of its own code as it starts, the bridge and the schema checker included, and so never mixes two
versions. Other people's libraries are loaded when needed; if one is missing then, the run fails and can be resumed. A
run gets a new version with its next worker, which for a waiting run is when it next starts. A command passes by a
holder of another version. If the holder's Python has been uninstalled, its runs read `interrupted`.

A child's processes are found by `SUBAGENT_RUN=<handle>` in their environment, by their POSIX session, which the bridge
notes as each shell tool starts, and by descent from either. On Linux the worker also adopts and notes their orphans.
`land` runs each check under `system/keeper.py`, which does the same.
"""
