name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            install: |
              sudo apt-get update && sudo apt-get install --yes tmux ripgrep fd-find bubblewrap
              sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          - os: macos-latest
            install: brew install tmux ripgrep fd
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests install the last release.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - run: ${{ matrix.install }}
      - run: scripts/test
      - run: scripts/chaos --kills 6 --rate 3 --tasks 2
