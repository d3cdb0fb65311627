"""Adaptive weights: neighbourhoods that grow only over places where the data look alike."""
