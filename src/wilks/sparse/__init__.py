"""Sparse penalties, and inference after selection."""
