"""Models from scikit-learn, and ours for it."""
