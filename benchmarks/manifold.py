"""How close manifold smoothing brings points to the true curve. Rewrites the tables in docs/manifolds.md."""

import numpy as np
from scipy.spatial import KDTree

import wilks
from benchmarks.clustering import circle, megabytes, timed
from benchmarks.pages import main, markdown, publish

PAGE = "docs/manifolds.md"


def flower(t):
    """Five petals, for t in one turn."""
    return (1 + 0.3 * np.cos(5 * t))[:, None] * circle(t)


def _trefoil(t):
    return np.c_[np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]


def _harmonics(t):
    return np.hstack([circle(k * t) / k for k in (1, 2, 3)]) @ np.linalg.qr(np.vander(np.linspace(-1, 1, 20), 6))[0].T


#: A curve, the number of points and the noise. None was used to choose the method's constants.
DESIGNS = {
    "A flower of five petals": (flower, 700, 0.05),
    "A trefoil knot in 3 dimensions": (_trefoil, 600, 0.15),
    "A cubic, of few points": (lambda t: np.c_[t / np.pi - 1, 2 * (t / np.pi - 1) ** 3 - t / np.pi], 80, 0.05),
    "An ellipse, 4 by 1": (lambda t: circle(t) * [4, 1], 400, 0.15),
    "Three harmonics in 20 dimensions": (_harmonics, 500, 0.08),
}


def draw(rng, curve, n, noise):
    """Points near a curve, with normal noise in every column."""
    x = curve(rng.uniform(0, 2 * np.pi, n))
    return x + rng.normal(0, noise, x.shape)


def distances(curve, x):
    """From each point to the curve."""
    return KDTree(curve(np.linspace(0, 2 * np.pi, 20_000))).query(x)[0]


def accuracy(samples):
    """Rewrite the table of squared distances."""
    rng, rows = np.random.default_rng(1), []
    for name, (curve, n, noise) in DESIGNS.items():
        scores = []
        for x in (draw(rng, curve, n, noise) for _ in range(samples)):
            found = wilks.manifold_smooth(x)
            after = distances(curve, found.points)
            left = np.mean(after**2) / np.mean(distances(curve, x) ** 2)
            scores.append([left, found.dimension == 1, found.noise / noise, np.mean(after < 2 * found.se)])
        (left, right, ratio, near), worst = np.mean(scores, axis=0), np.max(scores, axis=0)[0]
        rows.append([name, n, f"{left:.3f}", f"{worst:.3f}", f"{right:.0%}", f"{ratio:.2f}", f"{near:.0%}"])
        print(rows[-1], flush=True)
    header = ["Curve", "Points", "Left, mean", "Left, worst", "Dimension 1", "Noise over the truth", "Within 2 se"]
    publish(PAGE, "accuracy", markdown(header, rows))


def speed():
    """Rewrite the table of times."""
    rng, rows = np.random.default_rng(2), []
    for name in ("A flower of five petals", "Three harmonics in 20 dimensions"):
        curve, _, noise = DESIGNS[name]
        for n in (1000, 10_000, 100_000):
            seconds, found = timed(wilks.manifold_smooth, x := draw(rng, curve, n, noise))
            after, before = (np.mean(distances(curve, points[:2000]) ** 2) for points in (found.points, x))
            memory = megabytes() if n == 100_000 else ""
            rows.append([name, f"{n:,}", f"{seconds:.3g} s", f"{after / before:.4f}", memory])
            print(rows[-1], flush=True)
    publish(PAGE, "speed", markdown(["Curve", "Points", "Time", "Squared distance left", "Memory"], rows))


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 20)
