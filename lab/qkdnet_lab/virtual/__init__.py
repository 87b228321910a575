"""A network in one process, on a virtual clock. Its nodes are real, and its rounds are drawn."""
