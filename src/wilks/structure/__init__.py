"""Hidden structure: change points, hidden Markov chains, adaptive weights and non-Gaussian components."""
