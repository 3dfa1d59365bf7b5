"""What is predicted and how it is judged: targets, losses and metrics. `figures` and `metrics` need no torch."""
