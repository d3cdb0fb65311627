"""The last rows of a table: summaries are left out, data are kept, and what could be either is asked about."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import wilks
from wilks.data.files.reader import read

LEVELS = "g,y\n" + "".join(f"{'abc'[k % 3]},{k * 7 % 11 + 0.25}\n" for k in range(30))
NAMES = "name,y\nAnn,3\nBob,9\nCy,4\nDi,7\n"


def table(content, **options):
    return read(io.StringIO(content), quiet=True, **options)


def samples(seed, n=30):
    x, y = np.random.default_rng(seed).normal([3, 8], [1, 2], (n, 2)).round(1).T
    return pd.DataFrame({"g": [f"S{k}" for k in range(n)], "x": x, "y": y})


@pytest.mark.parametrize("label", ["Average", "Avg.", "Moyenne", "Mean value", "Overall", "Median", "Total"])
@pytest.mark.parametrize("places", [1, 2, 12])
@pytest.mark.parametrize("under", ["", "SD,1,2\nCV%,31,25\n", "\nSource: our survey\n"])
def test_rounded_statistics_are_left_out(label, places, under):
    frame = samples(len(label) + places)
    x, y = frame[["x", "y"]].agg({"Median": "median", "Total": "sum"}.get(label, "mean"))
    found = table(frame.to_csv(index=False) + f"{label},{x:.{places}f},{y:.{places}f}\n" + under)
    assert found.to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("scale", [1e-12, 1, 1e18])
@pytest.mark.parametrize("place", [0, 11, 30])
def test_an_average_anywhere_and_in_any_unit(scale, place):
    frame = samples(0).set_index("g") * scale
    lines = frame.to_csv().splitlines()
    lines.insert(place + 1, "Average,{},{}".format(*frame.mean()))
    assert table("\n".join(lines))["g"].tolist() == frame.index.tolist()


@pytest.mark.parametrize(
    ("body", "end", "extra"),
    [
        (LEVELS, "\nTemperature,21.5\n", 1),
        (LEVELS, "\nTemperature,21.5\nHumidity,40\n\nSource: our survey\n,\n", 2),
        (LEVELS * 1 + LEVELS[4:] * 30, "\nTemperature,21.5\n", 1),
        (NAMES, "\nTemperature,21.5\n", 1),
        (LEVELS, "Temperature,21.5\n", 1),
        (LEVELS, "Temperature,21.5\nHumidity,40\n", 2),
        ("t,V\n" + "1,2.0\n2,2.2\n" * 5, "Temperature,21.5\n", 1),
        (LEVELS, "Average,2\n", 1),
        (LEVELS, "Median,2\n", 1),
        (LEVELS, "Total,2\n", 1),
        (LEVELS, "Average,2\nSkewness,0.3\n", 2),
        (NAMES, "Max,9\n", 1),
        ("rated,y\nGood,5\nPoor,1\nGood,4\nPoor,2\n", "Average,3\n", 1),
        ("rated,y\nBest,5\nGood,1\nFair,4\nPoor,2\n", "Average,7\nBelow average,1\n", 2),
        ("g,x,y\na,1.1,20\nb,2.3,31\nc,4.2,17\n", "Ortalama,2.533,22.67\n", 1),
        ("x,y\n1,2\n2,3.5\n3,4\n4,6\n", ",15.5\n", 1),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_the_message_gives_a_footer_for_either_answer(body, end, extra):
    n = body.count("\n") - 1
    with pytest.raises(wilks.WilksError, match=rf"lines? {n + 2 + end.startswith(chr(10))} ") as caught:
        table(body + end)
    without, keeping = map(int, re.findall(r"--footer (\d+)", str(caught.value)))
    assert len(table(body + end, footer=without)) == n
    assert len(table(body + end, footer=keeping)) == n + extra


def test_a_real_last_row_that_adds_up_can_be_kept():
    assert len(table(NAMES + "Total,23\n")) == 4
    found = table(NAMES + "Total,23\n", footer=0)
    assert found["y"].tolist() == [3, 9, 4, 7, 23]
    assert "Kept line 6 ('Total')" in found.attrs["notes"][0]


def test_a_remark_under_two_columns_of_numbers():
    assert table("t,V\n" + "1,2.0\n2,2.2\n" * 5 + "\nTemperature,21.5\nHumidity,40\n")["t"].tolist() == [1, 2] * 5


def test_a_short_remark_right_under_wider_rows():
    assert table("t,V,e\n" + "1,2.0,1\n2,2.2,1\n" * 5 + "Temperature,21.5\n")["t"].tolist() == [1, 2] * 5
    with pytest.raises(wilks.WilksError, match="--footer 1"):
        table("g,V,e\n" + "a,2.0,1\nb,2.2,1\n" * 5 + "Temperature,21.5\n")


@pytest.mark.parametrize(
    ("content", "n"),
    [
        (LEVELS + "\na,3\n", 31),
        (LEVELS + "d,3\n", 31),
        (NAMES + "Ann,2\nEdward,5\n", 6),
        (LEVELS + "\nd,3\nd,4\n", 32),
        (NAMES.replace("\n", "\n\n"), 4),
        (samples(0).to_csv(index=False) + "\nS30,1,2\n", 31),
        (NAMES + "Subtotal,23\nEd,5\nFay,12\nSubtotal,17\n", 6),
    ],
    ids=lambda value: ascii(value)[-24:],
)
def test_data_after_an_empty_line_or_a_subtotal(content, n):
    assert len(table(content)) == n


def test_an_early_outlier_that_adds_up_by_chance_stays():
    y = [1.5] * 10 + [15] + [1.25] * 50
    assert table(pd.DataFrame({"x": range(61), "y": y}).to_csv(index=False))["y"].tolist() == y
