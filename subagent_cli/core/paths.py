"""Paths within folders. All are absolute and normal."""


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def moved(path: str, old: str, new: str) -> str:
    """The same place in another folder, if it is in the first."""
    return new + path.removeprefix(old) if is_within(path, old) else path
