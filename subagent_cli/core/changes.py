"""A change to one file, in git's terms."""

from typing import NamedTuple


class Change(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str

    @property
    def undone(self) -> "Change":
        return Change(self.path, self.new_mode, self.old_mode, self.new_id, self.old_id)
