"""All that knows the kernel: what a confined program sees, and the one way out of its network."""
