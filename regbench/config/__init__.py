"""From command-line overrides to plain configs. Hydra stays in here, and torch stays out."""
