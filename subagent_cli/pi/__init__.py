"""All that knows Pi: its command line, its transcript, its tools and the two extensions."""
