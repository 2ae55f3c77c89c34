"""The variables that a confined program gets. A key can have any name, so those that pass are listed."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from .hosts import own_loopback

CACHE, PROXY_PORT = "/var/cache/subagent", 3128
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PASSED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TERM|COLORTERM|NO_COLOR|CI|PORT|SUBAGENT_(ANSWER|ITEM)"
    r"|(\w+_)?(EDITOR|PAGER)|VISUAL|GIT_TERMINAL_PROMPT"
    r"|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|PYTHONDONTWRITEBYTECODE|PIP_REQUIRE_VIRTUALENV|UV_PYTHON_INSTALL_DIR"
    r"|(PYENV|RBENV)_(ROOT|VERSION)|NODE_PATH|NODE_ENV|RUSTUP_(HOME|TOOLCHAIN)|GOROOT|JAVA_HOME"
    r"|CC|CXX|(C|CPP|CXX|LD|RUST)FLAGS|LD_LIBRARY_PATH|PKG_CONFIG_PATH"
)
# npm's look for a newer npm would be a refused host in every run.
_FIXED = {"TMPDIR": "/tmp", "AI_AGENT": "pi", "npm_config_update_notifier": "false"}
_FIXED["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
_CACHES = {
    "GIT_CONFIG_GLOBAL": "/gitconfig",
    "XDG_CACHE_HOME": "/cache",
    "XDG_CONFIG_HOME": "/cache/config",
    "XDG_STATE_HOME": "/cache/state",
    "npm_config_cache": "/cache/npm",
    "YARN_GLOBAL_FOLDER": "/cache/yarn",
    "CARGO_HOME": "/cargo",
    "GOPATH": "/go",
    "GRADLE_USER_HOME": "/cache/gradle",
}


def confined(env: Mapping[str, str], passed: Sequence[str], hosts: Sequence[str]) -> dict[str, str]:
    """`passed` are the user's own patterns."""
    kept = {name: value for name, value in env.items() if _PASSED.fullmatch(name) or name in CERTIFICATES}
    ours = {name: CACHE + folder for name, folder in _CACHES.items()} | _FIXED
    proxy = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{PROXY_PORT}")
    proxy["no_proxy"] = ",".join(own_loopback(hosts))
    proxy |= {name.upper(): value for name, value in proxy.items()} | ({"NODE_USE_ENV_PROXY": "1"} if hosts else {})
    chosen = {name: value for name, value in env.items() if any(fnmatchcase(name, each) for each in passed)}
    return kept | ours | chosen | proxy
