"""A few parameters of interest beside an unknown function."""
