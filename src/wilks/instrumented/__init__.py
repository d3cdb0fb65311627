"""Linear models with instruments."""
