"""The dashboards and alert rules, against a real Prometheus that scraped real runs."""

import json
import math
import re
import runpy
import shutil
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

import airloom
from tests import needs
from tests.metrics.prometheus import api, final, get
from tests.running import AIRLOOM, column, free_port, rows, settings, wait_until

DEPLOY = needs.ROOT / "deploy"
DASHBOARDS = sorted((DEPLOY / "grafana/dashboards").glob("*.json"))
# The twin is paced, so that rates have several scrapes to go on.
RUNS = {
    "twin": ["demo", "--realtime=2"],
    "centralized": [
        "importance-centralized",
        *settings({"data.name": "digits", "data.validation": 300, "allocation.blocks": 300}),
    ],
    "swarm": [
        "cell",
        *settings(
            {"devices.count": 12, "scheduling.per_round": 6, "training.rounds": 12, "training.buffer": 2}
        ),
        *settings(
            {"relay.count": 2, "relay.flight": "follow", "relay.battery_j": 1e5, "relay.backhaul": "radio"}
        ),
        *settings({"mobility.kind": "waypoint", "mobility.speed_km_per_h": 300, "devices.cpu_hz": 1e7}),
    ],
    "air": [
        "cell",
        *settings({"channel.uplink": "aircomp", "training.rounds": 2, "devices.count": 10}),
        *settings({"privacy.clip": 1, "privacy.noise_multiplier": 1, "channel.downlink": "digital"}),
    ],
}


def promtool(*arguments, text=None):
    command = [needs.program("promtool"), *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def targets(url):
    with suppress(OSError):
        return api(url, "targets")["activeTargets"]


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    """Prometheus with local.yml, after all the runs: its address, their folders, spans of time and raw scrapes."""
    work, port, address = tmp_path_factory.mktemp("scraped"), free_port(), f"127.0.0.1:{free_port()}"
    config = shutil.copytree(DEPLOY / "prometheus", work / "config") / "local.yml"
    config.write_text(config.read_text().replace("127.0.0.1:9100", f"127.0.0.1:{port}"))
    flags = [
        f"--config.file={config}",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={work}/series",
    ]
    found = SimpleNamespace(url=f"http://{address}", work=work, spans={})
    with subprocess.Popen([needs.program("prometheus"), *flags, "--log.level=error"]) as server:
        try:
            wait_until(lambda: targets(found.url))
            for name, arguments in RUNS.items():
                start = time.time()
                how = [f"--out={work / name}", f"--metrics-port={port}", "--hosts=2", "--no-report"]
                subprocess.run([*AIRLOOM, "run", *arguments, *how], check=True, timeout=200)
                found.spans[name] = start, time.time()
            yield found
        finally:
            server.kill()


def numbers(scraped, expression, run, step_s=1):
    """What Grafana would draw. It makes $__rate_interval a step and a scrape long, and at least four scrapes."""
    start, end = scraped.spans[run]
    query = expression.replace("$__rate_interval", f"{max(4, step_s + 1)}s").replace("$run", run)
    answer = api(scraped.url, "query_range", query=query, start=start, end=end + step_s, step=step_s)
    return [float(value) for series in answer["result"] for _, value in series["values"]]


def queries(file):
    panels = json.loads(file.read_text())["panels"]
    return [(panel["title"], target["expr"]) for panel in panels for target in panel["targets"]]


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_every_query_of_every_panel_has_an_answer(scraped, file):
    assert len(queries(file)) >= 10
    for title, expression in queries(file):
        drawn = [value for run in RUNS for value in numbers(scraped, expression, run)]
        assert drawn and all(map(math.isfinite, drawn)), (title, expression)
        assert any(drawn) or re.search("refused|uav_out|missed", expression), (title, expression)


@pytest.mark.parametrize("step_s", [1, 60])
def test_the_headline_numbers_are_those_of_the_summary_at_any_zoom(scraped, step_s):
    summary = json.loads((scraped.work / "centralized/summary.json").read_text())
    first = dict(reversed([query for file in DASHBOARDS for query in queries(file)]))
    for title, key in {"Accuracy": "accuracy", "Virtual time": "virtual_time_s", "Spent": "energy_j"}.items():
        assert numbers(scraped, first[title], "centralized", step_s)[-1] == pytest.approx(summary[key]), title


def test_two_runs_are_drawn_side_by_side(scraped):
    summaries = {run: json.loads((scraped.work / run / "summary.json").read_text()) for run in RUNS}
    query = dict(reversed(queries(DEPLOY / "grafana/dashboards/energy.json")))["Spent"]
    answer = api(scraped.url, "query", query=query.replace("$__rate_interval", "1h").replace("$run", ".*"))
    drawn = {series["metric"]["run"]: float(series["value"][1]) for series in answer["result"]}
    assert drawn == pytest.approx({run: summary["energy_j"] for run, summary in summaries.items()})


def test_blocks_and_copies_by_importance_are_those_of_the_table(scraped):
    sent = rows(scraped.work / "centralized", "transmissions")
    important = {row["round"] for row in sent if row["important"] == "1"}
    high = [row for row in sent if row["round"] in important]
    blocks = final(scraped.url, "airloom_blocks_total", by="importance")
    copies = final(scraped.url, 'airloom_retransmissions_total{kind="copy"}', by="importance")
    assert (blocks["high"], blocks["low"]) == (len(high), len(sent) - len(high))
    assert copies["high"] == len(high) - len(important) > 0


def test_a_twins_last_slack_and_plan_are_scraped(scraped):
    for metric, name in {
        "deadline_slack_seconds": "deadline_slack_s",
        "planned_energy_joules": "planned_energy_j",
    }.items():
        last = column(scraped.work / "twin", "rounds", name)[-1]
        assert final(scraped.url, f"airloom_{metric}") == {"ap": pytest.approx(last)}


def test_staleness_handovers_and_each_uav_are_those_of_the_tables(scraped):
    result = airloom.Result(scraped.work / "swarm")
    sent, uavs = result.table("transmissions").dropna(subset="start_s"), result.table("uavs").groupby("uav")

    def scrape(metric, labels="", by="role"):
        return list(final(scraped.url, f'airloom_{metric}{{run="swarm",{labels}}}', by=by).items())

    assert scrape("staleness_steps_sum") == [("ap", sent.query("status == 'delivered'").staleness.sum())]
    before = sent.groupby("device").route.shift()
    assert scrape("handovers_total") == [("ap", (before.notna() & (before != sent.route)).sum())]
    for metric, labels, wanted in (
        ("uav_energy_joules_total", 'kind="propulsion"', uavs.energy_j.sum()),
        ("uav_position_meters", 'axis="y"', uavs.y_m.last()),
        ("uav_battery_joules", "", uavs.battery_j.last()),
    ):
        assert dict(scrape(metric, labels, "uav")) == pytest.approx(wanted.rename(str).to_dict())
    counted = {route: count for route, count in scrape("delay_seconds_count", by="route") if count}
    assert counted == sent.route.astype(str).value_counts().to_dict()


def test_every_metric_is_on_a_dashboard_or_in_an_alert():
    used = "".join(file.read_text() for file in (*DASHBOARDS, DEPLOY / "prometheus/alerts.yml"))
    listed = re.findall(r"`(airloom_\w+)`", (needs.ROOT / "docs/metrics.md").read_text())
    assert {name for name in listed if name not in used} == {
        "airloom_host_devices",
        "airloom_sent_uploads_total",
    }


def test_the_alert_rules_and_the_docs_name_the_metrics_that_there_are(scraped):
    types = {name for name in api(scraped.url, "label/__name__/values") if name.startswith("airloom_")}
    served = {re.sub("_(bucket|sum|count)$", "", name) for name in types}
    assert set(re.findall(r"airloom_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())) <= served
    assert set(re.findall(r"`(airloom_\w+)`", (needs.ROOT / "docs/metrics.md").read_text())) == served
    [group] = api(scraped.url, "rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_a_scrape_of_1000_devices_is_small_and_follows_prometheuss_naming_rules(tmp_path):
    port, scenario = free_port(), tmp_path / "many.toml"
    scenario.write_text("devices.count = 1000\nrelay.share = 0.3\ntraining.rounds = 2")
    how = [f"--out={tmp_path}/out", f"--metrics-port={port}", "--hosts=2", "--no-report"]
    with subprocess.Popen([*AIRLOOM, "run", scenario, *how], stderr=subprocess.PIPE, text=True) as run:
        assert any("final metrics" in line for line in run.stderr)
        text = get(f"http://127.0.0.1:{port}/metrics")
        assert run.wait() == 0
    assert set(re.findall(r'role="(\w+)"', text)) == {"ap", "device", "relay"}
    assert 'airloom_devices_expected{node="ap",role="ap",run="out"} 1000.0' in text
    assert len(text.encode()) < 100_000
    promtool("check", "metrics", text=text)


def test_the_alerts_fire_when_they_should():
    promtool("test", "rules", DEPLOY / "prometheus/alerts_test.yml")


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # Grafana 12 provisions the first schema
def test_the_dashboards_are_what_their_script_makes():
    made = runpy.run_path(str(DEPLOY / "grafana/make_dashboards.py"))["texts"]()
    assert made == {file.name: file.read_text() for file in DASHBOARDS}
    assert set(made) == {"learning.json", "radio.json", "energy.json", "uavs.json"}
