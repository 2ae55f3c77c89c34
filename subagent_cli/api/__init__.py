"""The library's objects: `Session`, `Run` and `Receipt`. They find runs, and leave the work to the verbs."""
