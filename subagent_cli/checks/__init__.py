"""What makes a pass worth believing: the original tests, ports of its own, and a review.

`runtime/worker/verifier.py` takes an answer through the goal and the schema, and `proof.py` the work through the check,
the originals, the claims and the review. They are generators, so that a steer or a stop can end them at any point.
After a crash they start again. `landing/trial.py` uses the same rules, from `checks/`.

- In a worktree, the originals are put in place for the second run. The swap is in the worktree's state first, so
  whoever comes after a kill undoes it, and `diff` never shows it.
- The old tests are tried alone, since a new test may need a helper that the child has added to an old file. If the
  output shows that the check only lacks tests or coverage, it is enough to pass with the child's tests and the old
  settings.
- No system tells of a new listener, so ports are looked at ten times a second while a check runs, and on macOS once a
  second.
- A reviewer is a run in the session `<session>/reviews`. Its verdict and cost move into the reviewed run's journal as
  one event, and then it is deleted.
"""
