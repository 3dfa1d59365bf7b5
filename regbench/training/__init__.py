"""The one training loop, and what prepares it."""
