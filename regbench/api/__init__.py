"""The application. `commands` takes overrides, and serves both the command line and the functions for Python."""
