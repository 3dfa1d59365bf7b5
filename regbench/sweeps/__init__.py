"""Many runs at once: on this machine's warm workers, or on a cluster."""
