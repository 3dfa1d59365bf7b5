"""Losses, metrics, attacks and corruptions."""
