"""Hidden Markov models: the coverage of intervals, the size of the test, the search, and the speed beside hmmlearn."""

import time

import numpy as np

import wilks
from benchmarks.pages import main, markdown, publish
from wilks import dist

PAGE = "docs/hidden-markov.md"
TWO = [[0.95, 0.05], [0.1, 0.9]]
THREE = [[0.9, 0.1, 0.0], [0.05, 0.9, 0.05], [0.005, 0.095, 0.9]]
PLANE = [dist.MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]), dist.MultivariateNormal([2, 1], [[1, -0.3], [-0.3, 2]])]
SPACE = [dist.MultivariateNormal(k * np.linspace(2, -1, 6), 0.3 + 0.7 * np.eye(6)) for k in range(3)]


def normals(*means):
    return [dist.Normal(mean, 1) for mean in means]


#: The transitions, the true distributions, what is fitted, the sequences' lengths, and the share that is missing.
DESIGNS = {
    "Normal, 1.5 sd apart": (TWO, normals(0, 1.5), dist.Normal(), [400], 0),
    "Normal, 3 sd apart, short": (TWO, normals(0, 3), dist.Normal(), [100], 0),
    "Three normals; moves of chance 0 and 0.005": (THREE, normals(0, 3, 6), dist.Normal(), [400], 0),
    "Poisson, a fifth missing": (TWO, [dist.Poisson(2), dist.Poisson(6)], dist.Poisson(), [250], 0.2),
    "Gamma, 20 sequences": (TWO, [dist.Gamma(2, 1), dist.Gamma(6, 1.5)], dist.Gamma(), [20] * 20, 0),
    "Six dimensions: mostly Wald": (0.04 + 0.88 * np.eye(3), SPACE, dist.MultivariateNormal(), [1300], 0),
    "Two dimensions": (TWO, PLANE, dist.MultivariateNormal(), [300], 0),
}
#: The same, with the number of states to fit in place of the share missing.
TESTS = {
    "Normal, 1 state against 2": ([[1.0]], normals(0), dist.Normal(), 100, 2),
    "Poisson, 1 against 2": ([[1.0]], [dist.Poisson(3)], dist.Poisson(), 100, 2),
    "Poisson, 2 against 3": (TWO, [dist.Poisson(2), dist.Poisson(7)], dist.Poisson(), 150, 3),
    "Power: normal, 1 against 2, truly 1.5 sd apart": (TWO, normals(0, 1.5), dist.Normal(), 100, 2),
}


def path_of(transitions, n, rng):
    """States from the first step on, which is drawn from the stationary chances."""
    limits = np.cumsum(transitions, 1)[:, :-1].tolist()
    path = [rng.choice(len(limits), p=np.linalg.matrix_power(np.array(transitions), 4096)[0])]
    for chance in rng.random(n - 1).tolist():
        path.append(sum(chance > limit for limit in limits[path[-1]]))
    return np.array(path)


def drawn(transitions, parts, n, rng, missing=0.0):
    values = np.array([part.sample(n, rng) for part in parts], float)[path_of(transitions, n, rng), np.arange(n)]
    values[rng.random(n) < missing] = np.nan
    return values


def covered(design, seed, **options):
    """Whether each interval holds its true value, for the transitions and for the states' own parameters."""
    (transitions, parts, emission, lengths, missing), rng = design, np.random.default_rng(seed)
    y = [drawn(transitions, parts, n, rng, missing) for n in lengths]
    table = wilks.hidden_markov(y, emission, states=len(parts)).table(**options)
    table = table[~table.index.str.startswith("initial")]
    truth = np.r_[np.ravel(transitions), [slot.value for part in parts for slot in part.slots.values()]]
    return np.split(((table.lower <= truth) & (truth <= table.upper)).to_numpy(), [np.size(transitions)])


def rejects(design, seed):
    """With 19 toys, a p-value of 0.05 is the least there is."""
    transitions, parts, emission, n, states = design
    y = drawn(transitions, parts, n, np.random.default_rng([1, seed]))
    return wilks.hidden_markov(y, emission, states=states).test_states(draws=19, seed=seed).p_value <= 0.05


def shortfall(seed):
    """How far the default search ends below one that starts at the truth, for a random chain."""
    rng = np.random.default_rng([2, seed])
    states, stay = int(rng.integers(2, 6)), rng.choice([0.3, 0.8, 0.95])
    transitions = stay * np.eye(states) + (1 - stay) * rng.dirichlet(np.full(states, 2.0), states)
    means, sds = np.cumsum(rng.uniform(1, 4, states)), np.exp(rng.normal(0, 0.4, states))
    y = drawn(transitions, list(map(dist.Normal, means, sds)), int(rng.choice([300, 1000, 6000])), rng)
    told = [dist.Normal(wilks.Parameter(start=mean), wilks.Parameter(start=sd)) for mean, sd in zip(means, sds)]
    return states, wilks.hidden_markov(y, told, starts=1).loglik - wilks.hidden_markov(y, states=states).loglik


def coverage_row(name, samples, **options):
    count = samples // 3 if name.startswith("Six") else samples
    hits = [covered(DESIGNS[name], seed, **options) for seed in range(count)]
    cells = [f"{rates.mean():.1f} ({rates.min():.1f})" for rates in (100 * np.mean(each, 0) for each in zip(*hits))]
    return [name + ', `cov="HAC"`' * bool(options), f"{sum(DESIGNS[name][3]):,}", count, *cells]


def size_row(name, samples):
    count = samples // (10 if name.startswith("Power") else 3 if TESTS[name][4] > 2 else 1)
    rate = np.mean([rejects(TESTS[name], seed) for seed in range(count)])
    return [name, TESTS[name][3], count, f"{100 * rate:.1f} ({100 * (rate * (1 - rate) / count) ** 0.5:.1f})"]


def accuracy(samples):
    rows = [*(coverage_row(name, samples) for name in DESIGNS), coverage_row(next(iter(DESIGNS)), samples, cov="HAC")]
    publish(PAGE, "coverage", markdown(["Design", "Steps", "Samples", "Transitions", "States' parameters"], rows))
    rows = [size_row(name, samples) for name in TESTS]
    publish(PAGE, "size", markdown(["Design", "Steps", "Samples", "Rejected, % (its error)"], rows))
    states, gaps = np.transpose([shortfall(seed) for seed in range(samples // 5)])
    groups = {k: np.maximum(gaps[states == k], 0) for k in range(2, 6)}
    rows = [[k, len(each), sum(each > 0.1), f"{each.max(initial=0):.1f}"] for k, each in groups.items()]
    publish(PAGE, "search", markdown(["States", "Chains", "Ended lower", "Largest shortfall"], rows))


def timed(work, runs):
    times = []
    for _ in range(runs):
        began, found = time.perf_counter(), work()
        times.append(time.perf_counter() - began)
    return min(times), found


def peer(y, seed):
    """hmmlearn's log-likelihood from its own start with this seed, or without one from the data's quantiles."""
    from hmmlearn.hmm import GaussianHMM

    model = GaussianHMM(3, implementation="scaling", n_iter=300, tol=0.01, random_state=seed)
    if seed is None:
        model.init_params, model.startprob_, model.transmat_ = "", np.full(3, 1 / 3), 0.1 + 0.7 * np.eye(3)
        model.means_, model.covars_ = np.quantile(y, [[1 / 6], [1 / 2], [5 / 6]]), np.full((3, 1), y.var() / 3)
    return model.fit(y[:, None]).monitor_.history[-1]


def speed():
    rows, transitions, tries = [], 0.02 + 0.94 * np.eye(3), 5
    for n, gap in ((10**5, 3), (10**5, 2), (10**5, 1), (10**3, 2), (10**6, 2)):
        y, runs = drawn(transitions, normals(0, gap, 2 * gap), n, np.random.default_rng(0)), 3 if n < 10**6 else 1
        ours, loglik = timed(lambda y=y: wilks.hidden_markov(y, states=3).loglik, runs)
        told, reached = timed(lambda y=y: peer(y, None), runs)
        cells = [f"{told:.3f} s ({told / ours:.2g}x)" if reached > loglik - 0.1 else "ended lower"]
        if n < 10**6:
            times, ends = np.transpose([timed(lambda y=y, seed=seed: peer(y, seed), 1) for seed in range(tries)])
            hits = ends > loglik - 0.1
            each = times.sum() / max(hits.sum(), 1)
            cells = [
                f"{hits.sum()} of {tries}",
                f"{'over ' * (not hits.any())}{each:.3f} s ({each / ours:.2g}x)",
                *cells,
            ]
        rows.append([f"{n:,}", gap, f"{ours:.3f} s", *["not run"] * (3 - len(cells)), *cells])
        print(rows[-1], flush=True)
    header = ["Steps", "Means apart, in sd", "wilks", "hmmlearn's starts that reach it", "Its time for each of those"]
    publish(PAGE, "speed", markdown([*header, "hmmlearn, given a start"], rows))


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 300)
