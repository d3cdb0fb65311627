"""Distributions joined to their samples."""
