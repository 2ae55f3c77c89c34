"""One process for a session's runs that only wait: those that are queued, paused, asking or asleep.

A run that is queued, paused, asking or asleep needs a process only because its keys are never stored. So its worker
passes the run's lock, socket and environment to the session's holder, and becomes a shell that waits on a pipe. When
the run has a slot or a visitor, the holder writes to that pipe, the shell becomes a worker again, and takes all three
back. The lock travels as an open descriptor, so it is never free in between.

- The first worker with nothing to do starts the holder, which leaves when it has no run.
- If a holder is there, a command hands it a new run that must wait, and starts no worker.
- The holder keeps panes for at most 256 runs, and none for those of a longer plan. It makes a run's pane when that run
  starts, or when someone attaches.
- If the tmux server is killed, its unfinished runs read `interrupted`. Killing one pane interrupts only that run.
- The holder takes one run for every six files that it may open. Further runs go to another holder, which keeps
  only one pane.

Each worker of a plan keeps a connection to the holder, and gives it the environment. Whoever launches the worker
watches it during its first four tries; if all fail, the worker goes on unguarded until a later one succeeds. If the
worker dies, the holder runs `runtime/restart.py` for it. If the holder dies, a worker or `standby.py` does so for all
that plan's runs, and the restart tells the next holder of those that still have a worker.

A parent Pi's watcher restarts its session's runs in the same way. A worker or a holder that loses a pane records
`dismissed`, and such a run stays as it is. Whoever finds the holder suspended sends it SIGCONT.
"""
