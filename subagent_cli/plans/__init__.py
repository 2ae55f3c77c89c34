"""Reading a plan, finding its items, and checking all of it before anything starts.

`batch` stores the plan, with the key of each task, before it spawns any. What has become of a run's work is in that
run's journal, as `landed` or `left_out`, until the run gets more work. So the rule `due`, in `core/landing.py`, needs
only the plan and its runs' states.

1. A worker tells the holder when its turn has ended. The holder, which has the keys, starts `verbs/land_plan.py`.
2. That lander lands what is due, resumes the tasks that are no longer held back, announces `done`, and leaves. It waits
   for each fix, so that the branch cannot move under one.
3. The holder starts it again if it is killed. `batch`, `resume`, `accept` and a wait start one too, and a lock makes
   them take turns.
4. A task that waits for a landing hears of that event as it would of an answer. A review, and all that it waits for,
   cannot wait for one, so those start from merged work.

The lander also spawns. A plan's tables are stored with it, so when a survey ends, the lander works the plan out again,
as `batch` would. It stores the keys of the new tasks first, and those keys keep any from being spawned twice.

`land --onto` is `landing/rebuild.py`, which works from the branch's commits and not from the worktrees. A fresh start
is recorded as `renewing` before anything is changed, and any `resume` finishes it. It adds one entry to the transcript,
which gives Pi a new root.

The check's verdict on each tree is stored before the branch moves there. A failure counts against a run only if the
tree under its commit has not failed too.
"""
