"""`corepin run`: the program on each node."""
