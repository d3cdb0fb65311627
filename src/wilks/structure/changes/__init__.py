"""Change points: where a series changes, how many times, and how sure that is."""
