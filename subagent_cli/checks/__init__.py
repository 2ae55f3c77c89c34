"""What makes a pass worth believing: the original tests, ports of its own, and a review."""
