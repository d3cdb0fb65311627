"""A response that depends on its columns through a few linear combinations of them."""
