"""Searches stacks, strengths and the learning rate on dev, then settles the winner on fresh seeds."""
