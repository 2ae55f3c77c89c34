"""The runs of a session together: slots, order, claims, spending, and following their changes."""
