"""Drawing with matplotlib: arrays in, artists out."""
