"""Where runs are trained: on warm workers of this machine, or as the jobs of a cluster."""
