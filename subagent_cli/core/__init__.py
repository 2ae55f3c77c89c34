"""The rules, as pure functions of plain data: no I/O and no clock."""
