"""The process in a run's pane. It owns the run: it starts Pi, delivers messages, closes turns and recovers.

`worker.py` is its loop. Before a turn, `preparation.py` makes the worktree. `conversation.py` talks to one Pi, and asks
`turns.py` before each request, and `guards.py` and `approvals.py` before each tool call. `watchdog.py` finds hangs and
loops, and `interruptions.py` acts on them. An answer goes through `verifier.py`, and the work through `proof.py`.
"""
