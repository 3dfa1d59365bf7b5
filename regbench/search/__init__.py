"""Learns an AutoAugment policy."""
