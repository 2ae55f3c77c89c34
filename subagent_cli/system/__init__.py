"""The machine: tmux, processes, and whoever is calling."""
