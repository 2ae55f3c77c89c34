"""All that knows Pi: its command line, its transcript, its tools and the two extensions.

Pi has no event for some things that the worker must know: unread settings, a login being renewed, a message typed in
mid-turn, and a shell being started. `bridge/internals.ts` wraps a method for each. Look there first if a new Pi fails a
test. `pi/needs.py` says what is refused if a method is missing. A guard learns which file a call would open from Pi's
own tool, in `paths.ts`, since versions differ in how they read a path.
"""
