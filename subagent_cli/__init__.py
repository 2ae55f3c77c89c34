"""Run persistent Pi coding agents as children, each in a detached tmux session."""
