"""What a power cut leaves in a file."""


def zero_line(path, which, *, newline=False):
    """It is written in place: a process that reads meanwhile must not find the file empty."""
    lines = path.read_bytes().splitlines(keepends=True)
    with path.open("r+b") as file:
        file.seek(sum(map(len, lines[:which])))
        file.write(b"\0" * (len(lines[which]) - newline))
