"""The process in a run's pane. It owns the run: it starts Pi, delivers messages, closes turns and recovers."""
