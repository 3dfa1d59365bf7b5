"""Sources of examples, and how they become train, dev and test splits."""
