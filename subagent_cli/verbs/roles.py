"""Listing the roles that a child could have."""

from ..request.config import load_config
from ..roles.catalog import load_roles
from ..roles.role import Role
from ..system.caller import Caller, FilePath


def roles(caller: Caller, cwd: FilePath | None) -> list[Role]:
    return load_roles(caller, caller.folder(cwd), load_config(caller).role_dirs)
