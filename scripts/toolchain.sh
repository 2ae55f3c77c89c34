# Sourced by the other scripts. It installs what they need inside the checkout, and puts it on PATH:
# .venv with this package, and in .tools the pinned Pi, plus any of Node, tmux, git, Git LFS, jq, rg, fd and
# bubblewrap that PATH lacks.
#
# With `for_demo` set, it leaves out all that only the tests need.
# PI_VERSION, TMUX_VERSION and PYTHON_VERSION choose other versions; `latest` is the newest.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
mkdir -p "$tools"

die() {
    echo "error: $*" >&2
    exit 1
}

# installing WHAT COMMAND...: say what is being installed, show that time passes, and print the output only on failure.
installing() {
    local what=$1 log began=$SECONDS dots status=0
    shift
    log=$(mktemp)
    printf 'Installing %s ' "$what" >&2
    (while sleep 2 && kill -0 $$; do printf . >&3; done) 3>&2 >/dev/null 2>&1 &
    dots=$!
    "$@" >"$log" 2>&1 || status=$?
    kill "$dots"
    wait "$dots" 2>/dev/null || true
    if [ "$status" = 0 ]; then echo " $((SECONDS - began))s" >&2; else { echo; cat "$log"; } >&2; fi
    rm "$log"
    [ "$status" = 0 ] || die "could not install $what."
}

# at_least VERSION COMMAND...: the command runs, and the first number it prints is VERSION or above.
at_least() {
    local wanted=$1 found
    shift
    found=$("$@" 2>/dev/null | grep -Eo '[0-9]+\.[0-9]+' | head -n 1) && [ -n "$found" ] || return 1
    [ "$(printf '%s\n' "$wanted" "$found" | sort -t. -k1,1n -k2,2n | head -n 1)" = "$wanted" ]
}

# from_conda FOLDER SPEC WHAT: install a conda-forge package in its own folder, and put it first on PATH.
from_conda() {
    conda_install "$@"
    PATH=$tools/$1/bin:$PATH
}

conda_install() {
    local prefix=$tools/$1 conda
    if [ ! -e "$prefix/.ready" ]; then
        conda=$(command -v micromamba || command -v conda) ||
            die "$3 is needed. Install it, or install micromamba or conda so that this script can."
        rm -rf "$prefix"
        installing "$3 from conda-forge into .tools/$1" \
            "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$2"
        touch "$prefix/.ready"
    fi
}

pinned() {
    if [ "$2" = latest ]; then echo "$1"; else echo "$1=$2"; fi
}

at_least 22.19 node --version || from_conda node 'nodejs>=22.19' 'Node 22.19 or newer'
at_least 2.38 git --version || from_conda git git 'git 2.38 or newer'
if [ -z "${for_demo:-}" ]; then
    command -v rg >/dev/null || from_conda rg ripgrep ripgrep
    command -v fd >/dev/null || command -v fdfind >/dev/null || from_conda fd fd-find fd
    command -v jq >/dev/null || from_conda jq jq jq
    if ! command -v git-lfs >/dev/null; then # Its package brings a git along, which must not come first.
        conda_install git-lfs git-lfs 'Git LFS'
        PATH=$PATH:$tools/git-lfs/bin
    fi
    # The tests of git's ways run on the newest git too.
    if command -v micromamba >/dev/null || command -v conda >/dev/null; then
        conda_install git-latest git 'the newest git'
        export SUBAGENT_TEST_NEWEST_GIT=$tools/git-latest/bin/git
    fi
    [ "$(uname)" != Linux ] || at_least 0.8 bwrap --version || from_conda bwrap bubblewrap 'bubblewrap 0.8 or newer'
fi
if [ -n "${TMUX_VERSION:-}" ]; then
    from_conda "tmux-$TMUX_VERSION" "$(pinned tmux "$TMUX_VERSION")" "tmux $TMUX_VERSION"
else
    at_least 3.2 tmux -V || from_conda tmux tmux 'tmux 3.2 or newer'
fi

venv=$root/.venv python=python3
if [ -n "${PYTHON_VERSION:-}" ]; then
    from_conda "python-$PYTHON_VERSION" "$(pinned python "$PYTHON_VERSION")" "Python $PYTHON_VERSION"
    venv=$tools/venv-$PYTHON_VERSION
elif [ ! -e "$venv" ]; then
    # The system's own is built with optimizations, and starts our processes in two thirds of the time of pyenv's.
    if at_least 3.11 /usr/bin/python3 -c 'import ensurepip, sys; print(sys.version)'; then python=/usr/bin/python3; fi
    at_least 3.11 "$python" --version || from_conda python 'python>=3.11' 'Python 3.11 or newer'
fi
if [ -n "${for_demo:-}" ]; then extra='' mark=runs.toml; else extra='[dev]' mark=installed.toml; fi
if ! cmp -s "$root/pyproject.toml" "$venv/$mark" && ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
    [ -x "$venv/bin/pip" ] || installing "a Python environment into ${venv#"$root/"}" "$python" -m venv "$venv"
    installing "subagent and its ${extra:+development tools and }dependencies into ${venv#"$root/"}" \
        "$venv/bin/pip" install --editable "$root$extra"
    cp "$root/pyproject.toml" "$venv/$mark"
fi

pinned_pi=1.11.0
pi_folder=$tools/pi-${PI_VERSION:-$pinned_pi}
from_npm=(npm install --prefix "$pi_folder" --ignore-scripts --no-audit --no-fund)
if [ ! -e "$pi_folder/.ready" ]; then
    installing "Pi into ${pi_folder#"$root/"}" "${from_npm[@]}" "@earendil-works/pi-coding-agent@${PI_VERSION:-$pinned_pi}"
    touch "$pi_folder/.ready"
fi
if [ -z "${for_demo:-}" ] && [ ! -e "$pi_folder/node_modules/.bin/tsc" ]; then
    installing "TypeScript into ${pi_folder#"$root/"}" "${from_npm[@]}" typescript@5.9 @types/node@22
fi

export PATH=$venv/bin:$pi_folder/node_modules/.bin:$PATH
# Without stored bytecode, every command of an editable install would compile the package anew.
python -m compileall -q "$root/subagent_cli"
