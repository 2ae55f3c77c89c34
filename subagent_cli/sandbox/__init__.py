"""All that knows the kernel: what a confined program sees, and the one way out of its network.

The bridge replaces each of Pi's tools with one that forwards the call to `tools.mjs`, which runs Pi's own code inside
bubblewrap. The worker builds bubblewrap's command line from the mounts in `sandbox/view.py`, and acts as the HTTP
proxy. Three rules keep a child from controlling what happens outside:

- No link that the child could have written decides what is mounted, and no mount is made in a folder that the child
  could have prepared.
- Pi starts in the run's folder, and with no search path that leads into a writable folder.
- No git outside reads the child's git folder. The child's commits come out as a pack, which git checks.
"""
