"""Fits that ignore outliers, by density power divergence."""
