"""The merge queue of `land`: merging, checking, sending back and committing."""
