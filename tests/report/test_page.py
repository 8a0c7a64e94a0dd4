"""Reports as a browser shows them."""

import base64
import json
import shutil

import numpy as np
import pytest

from airloom.report.page import write_report
from tests.report.folders import large_run
from tests.running import cli, rows

MARKUP = "</script><img src=x onerror=alert(1)><!-- =1+1 ${x} {{y}} \"'"


def charts(page):
    return page.locator("figure:has(svg)").evaluate_all("all => all.map(node => node.dataset.chart)")


def marks(page, chart, kind):
    """The data behind the marks that are drawn."""
    found = page.locator(f"[data-chart={chart}] .role-mark.mark-{kind} > *")
    return found.evaluate_all("all => all.map(node => ({...node.__data__.datum}))")


def test_a_twins_report_shows_what_was_recorded(twin, visit):
    page = visit(twin.folder / "report.html")
    assert set(charts(page)) >= {
        *(f"accuracy_by_{axis}" for axis in ("rounds", "time", "blocks", "energy")),
        *("map", "energy", "energy_by_device", "blocks_by_device", "routes", "deadline_slack"),
    }
    sent, text = twin.table("transmissions"), page.inner_text("main")
    assert f"{twin.accuracy:.2%}" in text
    assert f"{(sent.status == 'dropout').sum()} of {len(sent)} turns unused" in text
    assert "the UAV was out for 2 rounds" in text
    assert str(twin.folder.parent) not in (twin.folder / "report.html").read_text()

    curve = [(mark["x"], mark["y"]) for mark in marks(page, "accuracy_by_blocks", "symbol")]
    rounds = twin.table("rounds")
    np.testing.assert_allclose(curve, np.column_stack([rounds.blocks_used, 100 * rounds.accuracy]), 1e-5)

    vehicles = twin.table("vehicles").groupby("device").sum(numeric_only=True)
    drawn = [mark["amount"] for kind in ("rect", "rule") for mark in marks(page, "energy_by_device", kind)]
    joules = [
        *vehicles.compute_j,
        *vehicles.radio_j,
        *(vehicles.planned_compute_j + vehicles.planned_radio_j),
    ]
    unit = {"(mJ)": 1e-3, "(µJ)": 1e-6}[
        page.locator("[data-chart=energy_by_device]").get_by_text("Energy (").text_content()[-4:]
    ]
    np.testing.assert_allclose(np.array(drawn) * unit, joules, 1e-5)


def test_the_slider_shows_each_rounds_places_and_routes(twin, visit):
    page = visit(twin.folder / "report.html")
    routes = {"bs": "To the BS", "uav": "Through the UAV"}
    sent = twin.table("transmissions").query("status == 'delivered'")
    for number in (1, 3, 8):
        page.get_by_label("Time", exact=True).fill(str(number - 1))
        page.get_by_text(f"Round {number}, at").wait_for()
        drawn = [mark for mark in marks(page, "map", "symbol") if "device" in mark]
        recorded = twin.table("vehicles").query("round == @number")
        np.testing.assert_allclose([(m["x"], m["y"]) for m in drawn], recorded[["x_m", "y_m"]], atol=0.5)
        taken = {row.device: routes[row.route] for row in sent.query("round == @number").itertuples()}
        assert [mark["series"] for mark in drawn] == [taken.get(device, "Silent") for device in range(10)]
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("() => document.querySelector('input').value < 7")
    page.get_by_role("button", name="Play").wait_for()

    with page.expect_download() as download:
        page.locator("[data-chart=map]").get_by_role("button", name="PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_received_images_are_those_of_the_run(centralized, visit):
    page = visit(centralized.folder / "report.html")
    assert "map" not in charts(page)  # the SNR is given, so places play no part
    decode = """async url => {
        const image = Object.assign(new Image(), {src: url});
        await image.decode();
        const canvas = new OffscreenCanvas(8, 8).getContext("2d");
        canvas.imageSmoothingEnabled = false;
        canvas.drawImage(image, 0, 0, 8, 8);
        return [...canvas.getImageData(0, 0, 8, 8).data].filter((_, place) => place % 4 == 0);
    }"""
    first, combined, *_ = marks(page, "received_images", "image")
    with np.load(centralized.folder / "samples.npz") as samples:
        for mark, name in (first, "first"), (combined, "combined"):
            np.testing.assert_allclose(
                page.evaluate(decode, mark["url"]), 255 * samples[name][0].clip(0, 1), atol=0.51
            )
        assert combined["caption"].startswith(f"{samples['copies'][0]}×")
    again = sum(
        row["copy"] != "0" and row["important"] == "1" for row in rows(centralized.folder, "transmissions")
    )
    bars = marks(page, "blocks_by_device", "rect")
    assert sum(bar["amount"] for bar in bars) == 80
    assert sum(bar["amount"] for bar in bars if bar["series"] == "Again, important") == again > 0


def test_markup_stays_text(centralized, tmp_path, visit):
    name = MARKUP.replace("/", "")
    folder = shutil.copytree(centralized.folder, tmp_path / name)
    scenario = folder / "scenario.toml"
    scenario.write_text(
        scenario.read_text().replace('description = ""', f"description = {json.dumps(MARKUP)}")
    )
    (folder / "summary.json").write_text(
        json.dumps(centralized.summary | {"status": "failed", "error": MARKUP, "notes": [MARKUP]})
    )
    with np.load(folder / "model.npz") as model:
        weights, about = model["weights"], json.loads(model["about"].item())
    about["encoding"]["classes"] = [f"<b>{digit}" for digit in range(10)]
    np.savez(folder / "model.npz", weights=weights, about=json.dumps(about))
    write_report([folder], tmp_path / "one.html")
    page = visit(tmp_path / "one.html")
    assert page.inner_text("h1") == name
    assert page.inner_text("main").count(MARKUP) == 3
    assert page.locator("svg text", has_text="<b>").count() == 12
    assert page.locator("img, b").count() == 0

    others = [shutil.copytree(centralized.folder, tmp_path / other) for other in ("constructor", "__proto__")]
    write_report([folder, *others], tmp_path / "three.html")
    page = visit(tmp_path / "three.html")
    assert len(marks(page, "accuracy_by_rounds", "line")) == 3
    page.locator("[data-chart=energy_by_run] .role-mark path").nth(3).hover()
    assert name in page.inner_text("#vg-tooltip-element")
    assert page.locator("img").count() == 0


def test_runs_are_compared_by_name_and_setting(twin, copy, tmp_path, visit):
    other = shutil.copytree(copy, tmp_path / "other" / "copy")
    (other / "scenario.toml").write_text(
        (copy / "scenario.toml").read_text().replace("seed = 0", "seed = 77")
    )
    (other / "rounds.csv").unlink()
    (other / "summary.json").unlink()
    done = cli("report", copy, other, copy, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "comparison.html\n")
    page = visit(tmp_path / "comparison.html")
    head, first, second = (row.split("\t") for row in page.locator("header tr").all_inner_texts())
    assert head[:4] == ["Run", "seed", "Status", "Accuracy"]
    assert first[:4] == [f"{tmp_path.name}/copy", "0", "completed", f"{twin.accuracy:.2%}"]
    assert second[:4] == ["other/copy", "77", "unfinished", "–"]
    assert len(charts(page)) == 5


def test_a_thousand_devices_and_ten_thousand_rounds_stay_small(tmp_path, visit):
    folder = large_run(tmp_path / "large", devices=1000, rounds=10_000, per_round=20)
    write_report([folder], folder / "report.html")
    assert (folder / "report.html").stat().st_size < 1_200_000
    page = visit(folder / "report.html")
    assert page.locator("*").count() < 10_000
    assert sum("device" in mark for mark in marks(page, "map", "symbol")) == 1000
    assert page.get_by_text("Round 10,000, at").count() == 1
    assert {bar["top"] for bar in marks(page, "blocks_by_device", "rect") if bar["base"]} == {200}


@pytest.mark.parametrize("name", ["map", "received_images"])
def test_a_reports_chart_is_a_figure_too(twin, centralized, tmp_path, name):
    chart = (centralized.charts | twin.charts)[name]
    pdf, svg, png = (path.read_bytes() for path in chart.save_all(tmp_path / "figure.v1"))
    assert pdf.startswith(b"%PDF")
    assert png.startswith(b"\x89PNG")
    assert svg.decode() == chart._repr_svg_()
    assert (b"Round 8, at" if name == "map" else base64.b64encode(b"\x89PNG\r\n")) in svg
