"""A child's own repository: making it, telling what is the child's work, and applying, packing or removing that."""
