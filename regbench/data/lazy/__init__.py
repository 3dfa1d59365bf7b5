"""A torch `Dataset` of the user's own, whose items are read when they are needed."""
