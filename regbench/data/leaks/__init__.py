"""Finds what would let a table's dev and test rows be guessed without learning anything."""
