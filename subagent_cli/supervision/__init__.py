"""What the verbs and the worker share: launching, ending, slots, order, claims and recording."""
