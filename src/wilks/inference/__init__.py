"""Standard errors, intervals and tests, each written once against the objective."""
