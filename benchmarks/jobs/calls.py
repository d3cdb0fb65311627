"""Every public call and command as a function of size, on designs of their own.

A case takes a size, prepares what is not timed, and returns the function to time.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import wilks
from wilks import dist

FOLDER = Path(tempfile.gettempdir()) / "wilks-growth"
FORMULA = "yield_ ~ rain + heat + log(area) + soil"
COUNTS = "pests ~ rain + heat + soil"
CURVE = "uptake = top * dose / (half + dose) + drift * dose"


def farms(n):
    """Skewed inputs, a factor, unequal noise, and some sqrt(n) clusters."""
    rng = np.random.default_rng(n)
    rain, heat, subsidy, luck = rng.gamma(4, 0.25, n), *rng.normal(size=(3, n))
    area, soil = rng.lognormal(0, 0.6, n), rng.choice(["clay", "loam", "peat", "sand"], n, p=[0.4, 0.3, 0.1, 0.2])
    county = rng.integers(int(n**0.5), size=n)
    feed = 0.8 * subsidy + 0.3 * heat + 0.5 * luck + rng.normal(0, 0.5, n)
    index = 0.6 * rain - 0.3 * heat + 0.4 * (soil == "loam")
    dose = rng.uniform(0.1, 12, n)
    return pd.DataFrame(
        {"rain": rain, "heat": heat, "area": area, "soil": soil, "county": county, "subsidy": subsidy, "feed": feed}
    ).assign(
        day=np.arange(n),
        dose=dose,
        yield_=index + np.log(area) + rng.standard_t(6, n) * (0.5 + 0.3 * rain),
        pests=rng.poisson(np.exp(index)),
        sold=(index - 0.7 > rng.logistic(size=n)).astype(int),
        milk=np.tanh(feed) + np.sin(2 * heat) + 0.4 * luck,
        growth=np.sin(rain + 0.5 * heat) + rng.normal(0, 0.3, n),
        uptake=7 * dose / (1.5 + dose) - 0.1 * dose + rng.normal(0, 0.2, n),
        life=3 * rng.weibull(1.7, n),
    )


def events(n):
    rng, signal = np.random.default_rng(n), int(3 * n**0.5)
    tail = 20 - 25 * np.log1p(-rng.random(n - signal) * -np.expm1(-60 / 25))
    return np.r_[rng.normal(47, 1.2, signal), tail]


def series(n):
    """Twelve stretches at one of three levels."""
    rng = np.random.default_rng(n)
    return np.array([0.0, 2.5, 1.0])[np.searchsorted(np.sort(rng.random(11)) * n, np.arange(n)) % 3] + rng.normal(
        size=n
    )


def arcs(n):
    """Three noisy arcs in three dimensions."""
    rng = np.random.default_rng(n)
    angle, arc = rng.uniform(0, 2.5, n), rng.integers(3, size=n)
    x = np.c_[np.cos(angle) * (1 + arc), np.sin(angle) * (1 + arc), 0.3 * angle] + rng.normal(0, 0.06, (n, 3))
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(arc=np.array(["u", "v", "w"])[arc])


def wide(rows, columns):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=x[:, :5] @ [1, -1, 0.5, 0.5, -0.3] + rng.normal(size=rows))


def gumbel(x, loc, scale):
    return -np.log(scale) - (x - loc) / scale - np.exp(-(x - loc) / scale)


def peak():
    return dist.Extended(signal=dist.Normal(47, 1.2), background=dist.Exponential(), window=(20, 80))


def regression(n, **options):
    return wilks.fit(COUNTS, farms(n), family="poisson", **options)


def curve(n):
    return wilks.fit(CURVE, farms(n))


def lifetimes(n):
    return wilks.fit(dist.Weibull(), farms(n)["life"])


def search(n):
    return wilks.fit(peak(), events(n))


def additive(n):
    return wilks.fit("growth ~ s(rain) + s(heat) + soil", farms(n))


def unknown(n):
    model = dist.Extended(signal=dist.Normal(47, 1.2), background=dist.Unknown(smooth=True), window=(20, 80))
    return wilks.fit(model, events(n))


def channels(count):
    rng, shape = np.random.default_rng(count), wilks.Parameter("shape")
    data = {f"lot{k}": (1 + k / count) * rng.weibull(1.7, 200) for k in range(count)}
    return {key: dist.Weibull(shape=shape) for key in data}, data


def on(make, call):
    """A case that times ``call`` on what ``make`` gives for the size."""

    def case(n):
        given = make(n)
        return lambda: call(given)

    return case


def fitted(model, **options):
    return on(farms, lambda table: wilks.fit(model, table, **options).table())


def saved(fit):
    fit.save(FOLDER / "fit.json")
    return wilks.load(FOLDER / "fit.json")


def drawn(axes):
    import matplotlib.pyplot as plt

    np.ravel(axes)[0].figure.savefig(FOLDER / "plot.png")
    plt.close("all")


def alternated(n):
    def loglik(y, x, group, slope, means):
        return -0.5 * (y - slope * x - means[group]) ** 2

    table = farms(n)
    data, means = (table["yield_"], table["rain"], np.arange(n) // 10), np.zeros(n // 10)
    return lambda: wilks.alternate(loglik, data, start={"slope": 0}, nuisance={"means": means}).table()


def inverse(n):
    rng = np.random.default_rng(n)
    operator = np.exp(-np.abs(rng.random((n, 1)) - np.linspace(0, 1, 12)) * 6)
    y, noisy = operator.sum(1) + rng.normal(0, 0.1, n), operator + rng.normal(0, 0.01, operator.shape)
    return lambda: wilks.inverse_problem(noisy, y, sigma=0.1, operator_sigma=0.01).table()


def ratio(n):
    def simulate(value, count, rng):
        return rng.gamma(value, 1, count)

    x = simulate(2.2, 200, np.random.default_rng(n))
    return lambda: wilks.learn_ratio(simulate, [1.5, 2, 2.5, 3], size=n, seed=1).interval(x)


def gamma_moments(x, shape, scale):
    return x - shape * scale, x**2 - shape * (shape + 1) * scale**2, 1 / x - 1 / ((shape - 1) * scale)


def by(method, what="rain"):
    return lambda fit: fit.interval(what, method=method)


MANY, SOME, FEW = (300, 100_000), (300, 10_000), (300, 2_000)
GUMBEL = wilks.Likelihood(gumbel, start={"loc": 0, "scale": 1}, bounds={"scale": (0, None)})
SPACE = ["a", "b", "c"]

#: For each name, the small and the large size, and the case. A size counts rows unless the name says otherwise.
CALLS = {
    "fit: linear": (MANY, fitted(FORMULA)),
    "fit: logistic, clusters": (MANY, fitted("sold ~ rain + heat + soil", family="binomial", cluster="county")),
    "fit: negative binomial": (MANY, fitted(COUNTS, family="negative_binomial")),
    "fit: serial": (MANY, fitted(FORMULA, serial="day")),
    "fit: quantile": (MANY, fitted(FORMULA, quantile=0.8)),
    "fit: resistant": (MANY, fitted(FORMULA, resistant=True)),
    "fit: Firth": (MANY, fitted("sold ~ rain + heat + soil", family="binomial", penalty=wilks.Firth())),
    "fit: ridge": (MANY, fitted(FORMULA, penalty=wilks.Ridge())),
    "fit: ridge, by columns": (
        (10, 50),
        on(lambda p: wide(2000, p), lambda t: wilks.fit("y ~ .", t, penalty=wilks.Ridge()).table()),
    ),
    "fit: lasso": (MANY, fitted(FORMULA, penalty=wilks.Lasso())),
    "fit: lasso, by columns": (
        (20, 200),
        on(lambda p: wide(300, p), lambda t: wilks.fit("y ~ .", t, penalty=wilks.Lasso()).table()),
    ),
    "fit: SCAD": (MANY, fitted(FORMULA, penalty=wilks.SCAD())),
    "fit: L0": (MANY, fitted(FORMULA, penalty=wilks.L0())),
    "fit: additive": (MANY, fitted("growth ~ s(rain) + s(heat) + soil")),
    "fit: instruments": (MANY, fitted("milk ~ heat + [feed ~ subsidy]")),
    "fit: curve": (MANY, fitted(CURVE)),
    "fit: likelihood": (MANY, on(farms, lambda t: wilks.fit(GUMBEL, t["life"]).table())),
    "fit: censored Weibull": (
        MANY,
        on(farms, lambda t: wilks.fit(dist.Weibull(), t["life"].clip(0, 4), censored=t["life"] > 4).table()),
    ),
    "fit: mixture": (MANY, on(series, lambda x: wilks.fit(dist.Mixture(dist.Normal(), 2), x).table())),
    "fit: yields": (MANY, on(events, lambda x: wilks.fit(peak(), x).table())),
    "fit: unknown background": (MANY, lambda n: lambda: unknown(n).table()),
    "fit: simultaneous, by samples": ((2, 10), on(channels, lambda both: wilks.fit(*both).table())),
    "table: profile": (MANY, on(regression, lambda fit: fit.table(method="profile"))),
    "interval: multiplier": (SOME, on(regression, by("multiplier"))),
    "interval: universal": (SOME, on(regression, by("universal"))),
    "interval: relative": (SOME, on(lifetimes, by("relative", "shape"))),
    "interval: hulc": (MANY, on(regression, by("hulc"))),
    "interval: neyman": (SOME, on(lifetimes, by("neyman", "shape"))),
    "interval: neyman, regression": (FEW, on(regression, by("neyman"))),
    "interval: a function": (MANY, on(regression, by("auto", "rain / heat"))),
    "region": (MANY, on(regression, lambda fit: fit.region(["rain", "heat"]).boundary())),
    "test": (MANY, on(regression, lambda fit: fit.test({"rain": 0.6, "heat": -0.3}))),
    "compare": (
        MANY,
        on(
            lambda n: (wilks.fit("pests ~ rain", farms(n), family="poisson"), regression(n)),
            lambda fits: wilks.compare(*fits),
        ),
    ),
    "plausible": (
        SOME,
        on(lambda n: {k: wilks.fit(dist.Mixture(dist.Normal(), k), series(n)) for k in (2, 3)}, wilks.plausible),
    ),
    "rank": (MANY, on(farms, lambda t: wilks.rank(t["life"]))),
    "goodness: regression": (MANY, on(regression, lambda fit: fit.goodness())),
    "goodness: distribution": (MANY, on(lifetimes, lambda fit: fit.goodness())),
    "tic": (MANY, on(regression, lambda fit: fit.tic)),
    "influence": (
        MANY,
        on(regression, lambda fit: (fit.influence(), fit.cooks_distance(), fit.residuals("standardised"))),
    ),
    "predict": (
        MANY,
        on(lambda n: (regression(n, cluster="county"), farms(n)), lambda both: both[0].predict(both[1], "mean")),
    ),
    "invert": (MANY, on(curve, lambda fit: fit.invert(3.0, "new"))),
    "effect": (MANY, on(additive, lambda fit: (fit.effect("rain"), fit.smooths()))),
    "flexibility": (MANY, on(unknown, lambda fit: fit.flexibility())),
    "path": (SOME, on(lambda n: wilks.fit(dist.Gamma(), farms(n)["rain"], resistant=True), lambda fit: fit.path())),
    "bootstrap": (SOME, on(regression, lambda fit: fit.bootstrap())),
    "toys": (MANY, on(search, lambda fit: fit.toys())),
    "coverage": (FEW, on(regression, lambda fit: fit.coverage(100))),
    "check": (SOME, on(regression, lambda fit: fit.check())),
    "limit": (MANY, on(search, lambda fit: fit.limit("signal"))),
    "significance": (MANY, on(search, lambda fit: fit.significance("signal", scan={"signal.mean": (25, 75)}))),
    "posterior: regression": (SOME, on(regression, lambda fit: fit.posterior())),
    "posterior: distribution": (MANY, on(lifetimes, lambda fit: fit.posterior())),
    "sequential": (SOME, on(lifetimes, lambda fit: wilks.sequential(fit, {"shape": 1.5}))),
    "plot": (MANY, on(curve, lambda fit: drawn(fit.plot()))),
    "plot_contour": (MANY, on(curve, lambda fit: drawn(fit.plot_contour("top", "half")))),
    "report": (MANY, on(regression, lambda fit: fit.report(FOLDER / "fit.html"))),
    "save, load": (MANY, on(regression, saved)),
    "density": (MANY, on(farms, lambda t: wilks.density(t["area"]).band())),
    "density: 2 columns": (MANY, on(farms, lambda t: wilks.density(t[["rain", "heat"]])(1, 0))),
    "density: 4 columns": (SOME, on(farms, lambda t: wilks.density(t[["rain", "heat", "feed", "life"]])(1, 0, 0, 2))),
    "smooth": (MANY, on(farms, lambda t: wilks.smooth(t["heat"], t["milk"]).band())),
    "smooth: counts": (MANY, on(farms, lambda t: wilks.smooth(t["rain"], t["pests"], family="poisson").band())),
    "learn": (SOME, on(farms, lambda t: wilks.learn("growth ~ rain + heat + soil", t).predict(t[:100], "new"))),
    "compare_learners": (FEW, on(farms, lambda t: wilks.compare_learners("growth ~ rain + heat + soil", t))),
    "learn_ratio": ((1000, 10_000), ratio),
    "partially_linear": (SOME, on(farms, lambda t: wilks.partially_linear("milk ~ feed | heat + rain", t).table())),
    "index_model": (SOME, on(farms, lambda t: wilks.index_model("growth ~ rain + heat + feed", t).table())),
    "projection_pursuit": (SOME, on(farms, lambda t: wilks.projection_pursuit("growth ~ rain + heat + feed", t))),
    "local_directions": (SOME, on(farms, lambda t: wilks.local_directions("growth ~ rain + heat", t).table())),
    "nonparametric_iv": (MANY, on(farms, lambda t: wilks.nonparametric_iv("milk ~ [feed ~ subsidy]", t).band())),
    "moments": (MANY, on(farms, lambda t: wilks.moments(gamma_moments, t["rain"], {"shape": 3, "scale": 0.3}).table())),
    "inverse_problem": (MANY, inverse),
    "alternate": (SOME, alternated),
    "changepoints": (MANY, on(series, lambda y: wilks.changepoints(y).table())),
    "hidden_markov": (SOME, on(series, lambda y: wilks.hidden_markov(y, states=3).table())),
    "adaptive_smooth": (MANY, on(series, lambda y: wilks.adaptive_smooth(y).table())),
    "adaptive_classify": (SOME, on(arcs, lambda t: wilks.adaptive_classify(t[SPACE], t["arc"]).error())),
    "cluster": (SOME, on(arcs, lambda t: wilks.cluster(t[SPACE]))),
    "manifold_smooth": (SOME, on(arcs, lambda t: wilks.manifold_smooth(t[SPACE]))),
    "non_gaussian": (SOME, on(farms, lambda t: wilks.non_gaussian(t[["dose", "heat", "subsidy", "feed"]]))),
}


def _column(make):
    return lambda n: pd.DataFrame({"x": make(n)})


#: For each command: the sizes, the table that it reads, and the words after the file's name.
COMMANDS = {
    "read": (MANY, farms, []),
    "fit": (MANY, farms, [COUNTS, "--family", "poisson", "--cluster", "county", "--save", "saved.json"]),
    "show": (MANY, None, []),
    "predict": (MANY, farms, [FORMULA, "--new", "table.csv", "--export", "predicted.csv"]),
    "curve": (MANY, farms, [CURVE, "--report", "curve.html"]),
    "distribution": (MANY, farms, ["life"]),
    "peak": (MANY, _column(events), ["x", "--window", "20", "80", "--width", "1.2"]),
    "compare": (MANY, farms, ["pests ~ rain", COUNTS, "--family", "poisson"]),
    "check": (SOME, farms, [FORMULA]),
    "coverage": (FEW, farms, [FORMULA, "--samples", "100"]),
    "smooth": (MANY, farms, ["milk ~ heat", "--plot", "smooth.png"]),
    "density": (MANY, farms, ["area", "--plot", "density.png"]),
    "learn": (SOME, farms, ["growth ~ rain + heat + soil"]),
    "contest": (FEW, farms, ["growth ~ rain + heat + soil"]),
    "effect": (SOME, farms, ["milk ~ feed | heat + rain"]),
    "index": (SOME, farms, ["growth ~ rain + heat + feed"]),
    "structural": (MANY, farms, ["milk ~ [feed ~ subsidy]"]),
    "changepoints": (MANY, _column(series), ["x"]),
    "markov": (SOME, _column(series), ["x", "--states", "3"]),
    "denoise": (MANY, _column(series), ["x", "--export", "denoised.csv"]),
    "classify": (SOME, arcs, ["arc"]),
    "cluster": (SOME, arcs, [*SPACE, "--export", "clusters.csv"]),
    "manifold": (SOME, arcs, SPACE),
    "components": (SOME, farms, ["dose", "heat", "subsidy", "feed"]),
}
