"""Which hosts a confined program may reach. A rule is a name, `*.` and a name, or an address; any may have a port."""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import InputError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAME = r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,20}"
_CARRY_IPV4 = [ipaddress.ip_network(each) for each in ("64:ff9b::/96", "::/96", "::ffff:0:0/96")]


def split_host(text: str) -> tuple[str, int | None] | None:
    """The host in its plain form, and the port. None if it is neither a name nor an address."""
    if address := address_of(text):
        return str(address), None
    found = re.fullmatch(rf"(?:\[([0-9a-f:.]+)\]|((?:\*\.)?{_NAME})\.?)(?::(?P<port>\d{{1,5}}))?", text.lower())
    if not found:
        return None
    host, port = found[1] or found[2], int(found["port"]) if found["port"] else None
    if (found[1] and not address_of(host)) or (port is not None and not 0 < port < 65536):
        return None
    return str(address_of(host) or host), port


def check_rule(rule: str) -> str:
    if not split_host(rule):
        raise InputError(
            f"--allow-host {rule!r} is not a host; write it like example.org, '*.example.org' or 10.0.0.5:80"
        )
    return rule


def allows(rules: Sequence[str], host: str, port: int) -> bool:
    return any(
        (name == host or (name.startswith("*.") and host.endswith(name[1:]))) and only in (None, port)
        for name, only in filter(None, map(split_host, rules))
    )


def own_loopback(rules: Sequence[str]) -> list[str]:
    """The names that mean the sandbox itself. One that is allowed means this machine."""
    allowed = {name for name, _ in filter(None, map(split_host, rules))}
    return [name for name in ("localhost", "127.0.0.1", "::1") if name not in allowed]


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            return is_public(ipaddress.IPv4Address(int(address) & 0xFFFFFFFF))
        if address.sixtofour or address.is_site_local:
            return bool(address.sixtofour and is_public(address.sixtofour))
    return address.is_global and not address.is_multicast


def address_of(text: str) -> Address | None:
    with suppress(ValueError):
        return None if "%" in text else ipaddress.ip_address(text)
    return None
