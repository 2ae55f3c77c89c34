"""All that knows Pi: its command line, its transcript, its processes and the two extensions."""
