import numpy as np
import pandas as pd
from scipy import special

import wilks

FAMILIES = ("gaussian", "binomial", "poisson")
PENALTIES = (wilks.Lasso, wilks.ElasticNet, wilks.SCAD, wilks.MCP, wilks.L0)


def sample(n, p, family="gaussian", seed=0, shared=0.3):
    """Columns x0, x1, ... that share a factor, of which the first three matter."""
    rng = np.random.default_rng(seed)
    x = np.sqrt(1 - shared) * rng.normal(size=(n, p)) + np.sqrt(shared) * rng.normal(size=(n, 1))
    eta = x[:, :3] @ [1.0, -1.0, 0.7]
    y = {
        "gaussian": eta + rng.normal(size=n),
        "binomial": 1 * (rng.random(n) < special.expit(eta)),
        "poisson": rng.poisson(np.exp(eta / 2)),
    }[family]
    return pd.DataFrame(x).add_prefix("x").assign(y=y)
