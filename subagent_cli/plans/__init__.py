"""Reading a plan, finding its items, and checking all of it before anything starts."""
