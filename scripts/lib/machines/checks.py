"""Printing and counting what was checked."""


class Checks:
    def __init__(self) -> None:
        self.made = self.failed = 0

    def equal(self, claim: str, found: object, wanted: object) -> None:
        self.made += 1
        self.failed += found != wanted
        print(f"ok      {claim}" if found == wanted else f"FAILED  {claim}: {found!r}, not {wanted!r}", flush=True)
