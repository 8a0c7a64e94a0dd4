"""Figures in a journal's style, and tables as Markdown and LaTeX."""

import re
import struct

import numpy as np
import pandas
import pytest
import vl_convert
from markdown_it import MarkdownIt

import airloom
from airloom import markup
from airloom.charts.activity import STRETCH, activity
from airloom.report import content
from airloom.report.record import Record
from airloom.sweeps.figure import draw
from airloom.sweeps.statistics import summarise
from airloom.sweeps.table import results_table
from tests.running import cli, run

ODD = r"[a]_b_ *c* | <i>&amp; `d` $5 #1 100% \input{x} ~^"


def means_of(curves, seeds=2):
    """Each seed lies 0.01 above the one before."""
    rows = [
        (name, number, value + 0.01 * seed)
        for name, values in curves.items()
        for number, value in enumerate(values, 1)
        for seed in range(seeds)
    ]
    table = pandas.DataFrame(rows, columns=["series", "round", "accuracy"])
    return summarise(table, [table.series, table["round"]], ["accuracy"]).reset_index()


def found(node, role):
    if node.get("role") == role:
        return [node]
    return [match for child in node.get("items", ()) for match in found(child, role)]


@pytest.mark.parametrize(("seeds", "reach"), [(2, 0.5), (3, 1 / 3**0.5), (5, 2.776 * 0.5**0.5)])
def test_bands_are_a_standard_error_below_five_seeds_and_say_so(seeds, reach):
    chart = draw(means_of({"a": [0.5, 0.6]}, seeds), "round", "accuracy", [])
    assert [row["high"] - row["y"] for row in chart.spec["data"]["values"]] == pytest.approx(
        [reach] * 2, 1e-3
    )
    for drawn in (chart, chart.with_preset("ieee")):
        assert (b"standard error" in drawn.render("svg")) == (seeds < 5)


def test_an_ieee_figure_is_a_column_wide_and_embeds_its_font(tmp_path):
    chart = draw(means_of({"a": [0.5, 0.6], ODD: [0.4, 0.7]}), "round", "accuracy", ["series"])
    before = str(chart.spec)
    pdf, svg, png = (path.read_bytes() for path in chart.save_all(tmp_path / "figure", "ieee"))
    assert re.search(rb"/MediaBox ?\[0 0 252 ", pdf) and b"/FontFile" in pdf
    assert b'width="252pt"' in svg
    assert struct.unpack(">I", png[16:20]) == (2100,)
    assert str(chart.spec) == before
    with pytest.raises(airloom.BadInput, match="the presets are ieee"):
        chart.with_preset("acm")


@pytest.mark.parametrize("shape", ["rising", "falling", "crossing"])
def test_the_legend_is_inside_the_plot_covers_no_curve_and_tells_lines_apart_without_colour(shape):
    rising = 0.9 * (1 - np.exp(-np.arange(60) / 8))
    curves = {
        "rising": [rising, 0.9 * rising, 0.8 * rising],
        "falling": [0.9 - rising, 0.9 - 0.9 * rising, 0.9 - 0.8 * rising],
        "crossing": [np.linspace(0, 0.9, 60), np.linspace(0.9, 0, 60), np.full(60, 0.5)],
    }[shape]
    chart = draw(means_of(dict(zip("abc", curves, strict=True))), "round", "accuracy", ["series"])
    scene = vl_convert.vegalite_to_scenegraph(chart.with_preset("ieee").spec, allowed_base_urls=[])[
        "scenegraph"
    ]
    [legend], [plot] = found(scene, "legend"), scene["items"]
    x, y, width, height = (legend["items"][0][key] for key in ("x", "y", "width", "height"))
    assert 0 <= x <= plot["width"] - width and 0 <= y <= plot["height"] - height
    items = {
        kind: [item for mark in found(scene, "mark") if mark["marktype"] == kind for item in mark["items"]]
        for kind in ("line", "symbol")
    }
    assert not [item for item in items["line"] if 0 < item["x"] - x < width and 0 < item["y"] - y < height]
    assert len({item["shape"] for item in items["symbol"]}) == 3 and len(items["symbol"]) < 30
    samples = {mark["items"][0]["shape"] for mark in found(legend, "legend-symbol")}
    assert len(samples) == 3 and all(sample.count("M") > 1 for sample in samples)  # dashes and a marker


def test_the_legend_covers_no_band():
    means = means_of({"a": [0.9, 0.5, 0.1], "b": [0.1, 0.12, 0.1]}, 5)
    means.loc[2, ["accuracy_high", "accuracy_se"]] = 0.9, 1  # only this band reaches the top right corner
    spec = draw(means, "round", "accuracy", ["series"]).with_preset("ieee").spec
    scene = vl_convert.vegalite_to_scenegraph(spec, allowed_base_urls=[])["scenegraph"]
    [legend] = found(scene, "legend")[0]["items"]
    bands = [item for mark in found(scene, "mark") if mark["marktype"] == "area" for item in mark["items"]]
    assert legend["y"] + legend["height"] <= min(item["y2"] for item in bands)


def test_the_activities_of_a_timeline_differ_in_grey():
    names = ("Waits", "Receives", "Computes", "Sends", "Sends in vain")
    stretches = {name: np.array([(0, start, start + 1)], STRETCH) for start, name in enumerate(names)}
    spec = activity(stretches, np.array([5.0]), "device", "", 600).with_preset("ieee").spec
    colours = [
        list(bytes.fromhex(colour[1:])) for colour in spec["layer"][0]["encoding"]["color"]["scale"]["range"]
    ]
    assert np.diff(np.sort(np.dot(colours, [0.299, 0.587, 0.114]))).min() > 30


def test_every_chart_of_a_run_takes_the_preset(twin):
    for name in ("map", "energy", "timeline", "propulsion", "target_gap", "blocks_by_device"):
        svg = twin.charts[name].with_preset("ieee").render("svg").decode()
        pixels = float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        assert 7.5 < 12 * 252 / pixels < 8.5, name


def test_a_users_text_stays_text_in_tables():
    tokens = (
        MarkdownIt().enable("table").parse(markup.table(["name", "n"], [[f"{ODD}\n", "1"]], "markdown", "lr"))
    )
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert cells == [[("text", text)] for text in ("name", "n", ODD, "1")]
    assert markup.table(["name", "n"], [[ODD, "-2e-05"]], "latex", "lr").splitlines()[4] == (
        r"{[}a{]}\_b\_ {*}c{*} $|$ $<$i$>$\&amp; \textasciigrave{}d\textasciigrave{} \$5 \#1 100\% "
        r"\textbackslash{}input\{x\} \textasciitilde{}\textasciicircum{} & {$-$}$2 \times 10^{-5}$ \\"
    )


def test_the_table_of_results_has_students_interval_and_counts_missing_runs():
    means = means_of({"a_b": [0.5]}, 3).assign(seeds=3, missing=1)
    assert r"a\_b & 3 of 4 & 51.00 $\pm$ 2.48 \\" in results_table(means, ["series"], ["accuracy"], "latex")


def test_large_means_and_bounds_are_written_alike_and_a_figure_explains_a_bound():
    name = "bits_to_accuracy"
    means = pandas.DataFrame({"series": ["a", "b"], "seeds": 3, "missing": 0, "reached": [3, 2]})
    columns = {"": 1_490_667, "_low": 952_868, "_high": 2_028_466}
    means = means.assign(**{name + end: [value, np.nan] for end, value in columns.items()})
    means[f"{name}_at_least"] = 1_490_667, 2_302_000
    table = results_table(means, ["series"], [name], "markdown")
    assert "1,490,000 ± 540,000" in table and "> 2,302,000" in table
    assert b"Triangles: lower bounds" in draw(means, "series", name, []).with_preset("ieee").render("svg")


def test_describe_gives_the_values_in_effect_and_no_others(tmp_path):
    done = cli("describe", "cell", "--set", "devices.count=50", "--set", "relay.count=2", cwd=tmp_path)
    rows = [line.strip("| ").split(" | ") for line in done.stdout.splitlines()]
    values = {row[2]: row[1] for row in rows if len(row) == 3}
    assert values["devices.count"] == "50"
    assert values["devices.cpu_hz"] == "log-uniform, 200 MHz to 2 GHz"
    assert values["channel.noise_dbm_per_hz"] == "-174 dBm/Hz"
    assert (values["model.kind"], values["relay.association"]) == ("logistic", "strongest")
    assert not {"twin.epsilon", "training.mu", "mobility.road_length_m", "faults.dropout"} & values.keys()
    assert not {"channel.bandwidth_hz", "faults.slowdown", "compression.method"} & values.keys()
    assert "channel.bandwidth_hz" in airloom.describe("cell", {"channel.snr_db": 0})
    with pytest.raises(airloom.BadInput, match="no effect"):
        airloom.describe("cell", {"mobility.road_length_m": 5})
    with pytest.raises(airloom.BadInput, match="markdown or latex"):
        airloom.describe("cell", format="word")


def test_the_report_tells_chosen_from_derived_values_and_shows_no_failure_in_a_twins_last_round(tmp_path):
    twin = run(tmp_path, scenario="demo", hosts=1)
    chosen, derived, _ = (dict(part["rows"]) for part in content.of_run(Record(twin.folder))["lists"])
    assert "twin.deadline_s" in chosen and "model.kind" in derived.keys() - chosen.keys()
    assert twin.table("rounds").status.iloc[-1] == "stopped" and "participation" not in twin.charts
