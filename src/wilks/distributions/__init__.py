"""Densities, tails and start values. ``wilks.dist`` has the public names."""
