"""What can be fitted: user likelihoods, curves and regression families."""
