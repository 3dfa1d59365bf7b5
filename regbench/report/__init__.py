"""Turns run folders into statistics, tables, plots and an HTML page. Nothing here imports torch."""
