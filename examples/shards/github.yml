# Put this on your default branch as .github/workflows/night.yml, and run `gh workflow run night.yml --ref night`.
# The variable SUBAGENT_URL is the git URL from which to install subagent.
# A hosted runner's disk goes with its job, so a job that is run again repeats its whole shard. Use enough shards that
# each ends well within the time limit. Without a sandbox, the children can read the key and the token that pushes.
name: night
on: workflow_dispatch
permissions:
  contents: write
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false             # a failed shard does not cancel the others
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - run: |
          sudo apt-get update && sudo apt-get install -y tmux
          npm install -g @earendil-works/pi-coding-agent
          pipx install "git+$SUBAGENT_URL"
          git config --global user.name night
          git config --global user.email night@localhost
        env:
          SUBAGENT_URL: ${{ vars.SUBAGENT_URL }}
      - run: bash shard.sh ${{ matrix.shard }} ${{ strategy.job-total }} "$RUNNER_TEMP/state"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
