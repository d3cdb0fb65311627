"""Densities and local fits."""
