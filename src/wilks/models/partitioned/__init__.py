"""Regressions on tables larger than memory."""
