"""Local polynomial fits."""
