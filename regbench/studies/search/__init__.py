"""The search for the best learning rate, length and strengths, which `compare`, `ablate` and `tune` share."""
