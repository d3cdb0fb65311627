import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import wilks
from wilks import dist

pytestmark = pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
RNG = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {"x": RNG.uniform(1, 5, 90), "Größe (cm)": RNG.normal(size=90), "g": RNG.choice(["a", "<b>", "c"], 90)}
)
TABLE = TABLE.assign(
    y=RNG.poisson(TABLE.x), k=RNG.integers(3, size=90), twice=2 * TABLE.x, flag=TABLE.x > 3, band=pd.cut(TABLE.x, 3),
    day=pd.date_range("2020-01-01", periods=90), w=RNG.uniform(1, 2, 90),
)  # fmt: skip
FORMULAS = [
    ("y ~ x * g + offset(log(w))", dict(family="poisson", cluster="k")),
    ("y ~ bs(x, df=4) + poly(`Größe (cm)`, 2) + C(k, Sum)", {}),
    (
        "y ~ cr(x, df=3) + cc(w, df=3) + scale(k) + I(`Größe (cm)` - mean(`Größe (cm)`))",
        dict(family="negative_binomial"),
    ),
    ("(y > 2) ~ band + day + I(g == 'a')", dict(family="binomial", link="probit")),
    ("y ~ x + twice + flag + C(g, Treatment('c'))", dict(quantile=0.7)),
    ("y ~ . - band", dict(weights="w")),
    ("flag ~ x", dict(family="binomial")),
    ("y ~ 1", dict(weights=TABLE.w.to_numpy())),
    ("y = a * x^b", dict(sigma=2.0)),
    ("x ~ Mixture(Normal, 2)", {}),
]


def round_trip(fit, tmp_path, **options):
    fit.save(tmp_path / "fit.json")
    return wilks.load(tmp_path / "fit.json", **options)


def test_a_new_process_predicts_to_the_bit(tmp_path):
    new, expected = TABLE.iloc[::7].assign(x=lambda t: t.x.where(t.index != 7)), []
    new.to_pickle(tmp_path / "new.pickle")
    for k, (model, options) in enumerate(FORMULAS):
        (fit := wilks.fit(model, TABLE, **options)).save(tmp_path / f"{k}.json")
        expected.append(fit.predict(new)["estimate"])
    code = (
        "import wilks, numpy as np, pandas as pd; new = pd.read_pickle('new.pickle'); "
        f"np.save('found', [wilks.load(f'{{k}}.json').predict(new).estimate for k in range({len(FORMULAS)})])"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "found.npy"), expected)


@pytest.mark.parametrize(("model", "options"), FORMULAS, ids=[model for model, _ in FORMULAS])
def test_every_number_survives(model, options, tmp_path):
    fit = wilks.fit(model, TABLE, **options)
    loaded = round_trip(fit, tmp_path)
    for other in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(other.table(), fit.table(), check_exact=True)
        assert_frame_equal(other.cov(), fit.cov(), check_exact=True)
        assert_array_equal([other.loglik, other.aic, other.n, *other.params], [fit.loglik, fit.aic, fit.n, *fit.params])
        assert (repr(other), other.converged, other.statistics) == (repr(fit), fit.converged, fit.statistics)
        assert [note.kind for note in other.notes] == [note.kind for note in fit.notes]
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)


X = dist.Gamma(4, 1).sample(150)


@pytest.mark.parametrize(
    ("model", "data", "options"),
    [
        (dist.StudentT(), np.linspace(0, 9, 40), {}),
        (dist.Gamma(), X[X < 7], dict(window=(None, 7))),
        (dist.Weibull(), np.histogram(X), {}),
        (dist.Extended(s=dist.Template([1, 5, 1], [0, 2, 6, 20]), b=dist.Polynomial(1), window=(0, 20)), X, {}),
        (stats.gumbel_r, X, {}),
        (dist.Binomial(12), X.clip(0, 12).round(), {}),
        (dist.Counting(background=wilks.Parameter(measured=(3, 1))), 7, {}),
        (dist.Mixture(dist.MultivariateNormal(), 2), {"a": X, "b": X[::-1]}, {}),
        (
            {"u": dist.Normal(sd=wilks.Parameter("sd")), "v": dist.Normal(sd=wilks.Parameter("sd"))},
            {"u": X, "v": X + 1},
            {},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_built_in_distribution_survives(model, data, options, tmp_path):
    fit = wilks.fit(model, data, **options)
    first, second = (one.distribution for one in (fit, round_trip(fit, tmp_path)))
    first, second = (first["v"], second["v"]) if isinstance(first, dict) else (first, second)
    places = np.arange(8.0).reshape(4, 2) if first.multivariate else np.arange(1.0, 7)
    assert_allclose(second.pdf(places), first.pdf(places), rtol=1e-14)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("saved/version*.json")), ids=lambda path: path.stem)
def test_a_file_of_every_format_version_opens_whole(path):
    """These files are never rewritten. Beside each are the rows that it predicted and the table that it printed."""
    loaded, expected = wilks.load(path), pd.read_csv(path.with_suffix(".csv"))
    assert_allclose(loaded.predict(expected)["estimate"], expected["predicted"], rtol=1e-12)
    assert_allclose(loaded.table().iloc[:, :-1], pd.read_csv(path.with_suffix(".table.csv")).iloc[:, 1:-1], rtol=1e-12)


def power(x, a, b):
    return a * x**b


def test_a_python_curve_needs_its_function_again(tmp_path):
    fit = wilks.fit(wilks.Curve(power, {"a": 1}, fixed={"b": 1}), (TABLE.x, TABLE.y))
    waiting = round_trip(fit, tmp_path)
    with pytest.raises(wilks.WilksError, match=r"needs power.*function="):
        waiting.predict([1.0])
    assert_frame_equal(
        round_trip(waiting, tmp_path, function=power).predict([1.5, 2]), fit.predict([1.5, 2]), check_exact=True
    )
    with pytest.raises(wilks.WilksError, match="no parameter"):
        wilks.load(tmp_path / "fit.json", function=lambda x, c, d: x)


def test_a_likelihood_keeps_its_numbers(tmp_path):
    fit = wilks.fit(wilks.Likelihood(lambda x, m: -((x - m) ** 2) / 2, {"m": 0}), X)
    loaded = round_trip(fit, tmp_path)
    assert tuple(loaded.interval("m")) == tuple(fit.interval("m"))
    assert "wilks.Likelihood(function" in loaded.report()


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.check(),
        lambda fit: fit.tic,
        lambda fit: fit.table(0.9),
        lambda fit: fit.se("HC3"),
        lambda fit: fit.interval("exp(x)"),
        lambda fit: fit.predict(TABLE, "mean"),
        lambda fit: wilks.compare(fit, fit),
    ],
)
def test_what_needs_the_data_says_so(call, tmp_path):
    with pytest.raises(wilks.WilksError, match=r'needs the data.*wilks.fit\("y ~ x", data, family="poisson"\)'):
        call(round_trip(wilks.fit("y ~ x", TABLE, family="poisson"), tmp_path))


def test_no_row_is_written(tmp_path):
    table = TABLE.assign(secret=1, name=["Ann", "Ann", *["secret person"] * 88])
    wilks.fit("y ~ x + I(name == 'Ann')", table, weights=TABLE.w).save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()
    assert not any(str(value)[:9] in text for value in ("secret", *TABLE.x, *TABLE.w))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "not valid JSON"),
        (lambda text: text[:400], "cut short"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[1]", "not a saved fit"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*newer wilks"),
        (lambda text: text.replace('"covariance"', '"c"'), "damaged"),
        (lambda text: text.replace('"n": 90', '"n": "x"'), "damaged"),
        (lambda text: text.replace('"text": "y ~ x"', "\"text\": \"y ~ I(open('ran', 'w'))\""), "cannot be loaded"),
        (
            lambda text: text.replace('"text": "y ~ x"', "\"text\": \"y ~ {__import__('os').mkdir('ran')}\""),
            "cannot be loaded",
        ),
    ],
)
def test_a_bad_file_is_refused(change, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wilks.fit("y ~ x", TABLE).save(path := Path("fit.json"))
    path.write_text(change(path.read_text()))
    with pytest.raises(wilks.WilksError, match=message):
        wilks.load(path)
    assert os.listdir() == ["fit.json"]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "fit.json").write_text("old")
    path.chmod(0o600)
    fit = wilks.fit("y ~ x", TABLE)

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(wilks.WilksError, match="No space"):
            fit.save(path)
    assert (os.listdir(tmp_path), path.read_text()) == (["fit.json"], "old")
    mode = path.stat().st_mode
    fit.save(path)
    assert (path.stat().st_mode, wilks.load(path).n) == (mode, 90)
