"""Coverage and speed of two-stage least squares. Rewrites the tables of docs/instruments.md.

python -m benchmarks.instruments --accuracy [--samples N] | --speed
"""

import timeit

import numpy as np
import pandas as pd

import wilks
from benchmarks.pages import main, markdown, publish
from benchmarks.speed import machine, spelled

DESIGNS = {
    "An irrelevant instrument": (200, 0.0, "y ~ w + [x ~ z1]", {}),
    "Three weak ones": (200, 0.08, "y ~ w + [x ~ z1 + z2 + z3]", {}),
    "A strong one, 40 rows": (40, 1.0, "y ~ w + [x ~ z1]", {}),
    "Two weak ones, 20 clusters": (400, 0.1, "y ~ w + [x ~ z1 + z2]", {"cluster": "site"}),
    "Two endogenous columns, weak": (200, 0.15, "y ~ w + [x + x2 ~ z1 + z2 + z3]", {}),
}


def drawn(n, strength, seed, clustered=False):
    """The noise grows with the first instrument."""
    rng, site = np.random.default_rng([81, seed]), np.arange(n) % 20
    w, z1, z2, z3, u, v, e = rng.normal(size=(7, n)) + clustered * rng.normal(size=(7, 20))[:, site]
    u = u * (0.5 + np.abs(z1)) / 1.4
    x, x2 = strength * (z1 + z2 + z3) + w / 2 + 0.9 * u + 0.4 * v, strength * (z3 - z2) + e + u / 2
    return pd.DataFrame({"w": w, "z1": z1, "z2": z2, "z3": z3, "x": x, "x2": x2, "y": x - w + u, "site": site})


def accuracy(samples):
    rows = []
    for name, (n, strength, formula, options) in DESIGNS.items():
        fits = (wilks.fit(formula, drawn(n, strength, seed, bool(options)), **options) for seed in range(samples))
        asked = [({"x": 1}, {}), ({"w": -1}, {}), ({"x": 1}, {"cov": "model"}), ({"x": 1}, {"method": "wald"})]
        rates = np.mean([[fit.test(null, **how).p_value > 0.05 for null, how in asked] for fit in fits], 0)
        print(row := [name, *(f"{100 * rate:.1f}" for rate in rates)], flush=True)
        rows.append(row)
    header = ["Design", "Default", "Default, for a control", '`cov="model"`', '`method="wald"`']
    publish("docs/instruments.md", "accuracy", f"{markdown(header, rows)}\n\nEach has {samples:,} samples.")


def speed():
    from linearmodels.iv import IV2SLS

    rows = []
    for n, controls in ((1000, 1), (1_000_000, 1), (1_000_000, 10)):
        table = drawn(n, 0.5, 0).assign(one=1.0)
        names = ["w", *(f"w{k}" for k in range(1, controls))]
        table[names[1:]] = np.random.default_rng(82).normal(size=(n, controls - 1))

        def ours(table=table, names=names):
            return wilks.fit(f"y ~ {' + '.join(names)} + [x ~ z1 + z2 + z3]", table).table()["estimate"]["x"]

        def theirs(table=table, names=names):
            fit = IV2SLS(table["y"], table[["one", *names]], table[["x"]], table[["z1", "z2", "z3"]]).fit()
            return fit.conf_int(), fit.params["x"]

        np.testing.assert_allclose(ours(), theirs()[1], 1e-8)
        mine, other = (min(timeit.repeat(run, number=1, repeat=3)) for run in (ours, theirs))
        print(row := [f"{n:,}", controls, spelled(mine), spelled(other), f"{other / mine:.1f}x"], flush=True)
        rows.append(row)
    table = markdown(["Rows", "Controls", "wilks", "linearmodels", "Ratio"], rows)
    publish("docs/instruments.md", "speed", f"{table}\n\nMeasured on {machine().split(', numpy')[0]}.")


if __name__ == "__main__":
    main(__doc__, accuracy, speed, samples=1000)
