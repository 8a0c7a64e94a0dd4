"""Write the dashboards in dashboards/. Run this after changing a panel; it needs the `dev` extra."""

import json
import re
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueGraphMode, TooltipDisplayMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DataSourceRef,
    VariableOption,
    VariableRefresh,
)

FOLDER = Path(__file__).with_name("dashboards")
_SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")
_ALL_RUNS = VariableOption(text="All", value="$__all")


def _for_each_run(expression: str) -> str:
    """Keep the chosen runs, each apart from the others.

    Each metric is read over a whole step: a short run may be scraped once, and would fall between two steps.
    """
    expression = re.sub(r"airloom_\w+\b(?!\[)", r"last_over_time(\g<0>[$__rate_interval])", expression)
    expression = re.sub(r"airloom_\w+", r'\g<0>{run=~"$run"}', expression)
    expression = expression.replace(" by (", " by (run, ").replace("run, )", "run)")
    return re.sub(r"\b(sum|max|min|avg|topk)\(", r"\1 by (run) (", expression)


def _panel(panel: Any, title: str, unit: str, queries: dict[str, str]) -> Any:
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(_for_each_run(expression)).range()
        panel.with_target(query.legend_format(f"{{{{run}}}} {legend}".strip()).datasource(_SOURCE))
    return panel.title(title).unit(unit).datasource(_SOURCE)


def number(title: str, unit: str, expression: str) -> Any:
    """The last value in the time range, so that it outlasts the run."""
    panel = stat.Panel().span(6).height(4).no_value("–")
    panel.graph_mode(BigValueGraphMode.NONE).color_mode(BigValueColorMode.NONE)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return _panel(panel, title, unit, {"": expression})


def lines(title: str, unit: str, queries: dict[str, str], about: str = "") -> Any:
    panel = timeseries.Panel().span(12).height(8).line_width(2).description(about)
    panel.legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
    return _panel(panel, title, unit, queries)


def _quantiles(metric: str, by: str = "") -> dict[str, str]:
    label, group = (f"{{{{{by}}}}} ", f"le, {by}") if by else ("", "le")
    buckets = f"sum by ({group}) ({metric}_bucket)"
    shares = {"10%": 0.1, "median": 0.5, "90%": 0.9}
    return {label + name: f"histogram_quantile({share}, {buckets}) > -Inf" for name, share in shares.items()}


def _rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def learning() -> list[Any]:
    connected = {"connected": "max(airloom_devices_connected)", "expected": "max(airloom_devices_expected)"}
    return [
        number("Accuracy", "percentunit", "max(airloom_accuracy_ratio)"),
        number("Loss", "short", "max(airloom_loss)"),
        number("Rounds", "none", "sum(airloom_rounds_total)"),
        number("Virtual time", "s", "max(airloom_virtual_time_seconds)"),
        lines("Accuracy", "percentunit", {"held out": "max(airloom_accuracy_ratio)"}),
        lines("Loss", "short", {"held out": "max(airloom_loss)", "training": "max(airloom_train_loss)"}),
        lines("Rounds, by outcome", "short", {"{{status}}": "sum by (status) (airloom_rounds_total)"}),
        lines("Rounds a second", "short", {"wall clock": _rate("airloom_rounds_total")}),
        lines("Devices", "none", connected),
        lines(
            "Time that hosts are busy",
            "percentunit",
            {"{{node}}": f"topk(10, {_rate('airloom_host_busy_seconds_total', 'node')})"},
            "The ten busiest.",
        ),
        lines(
            "Samples learnt from",
            "short",
            {"samples": "sum(airloom_samples_received_total)"},
            "Centralized runs.",
        ),
        lines(
            "Dissimilarity",
            "short",
            {"dissimilarity": "max(airloom_dissimilarity)"},
            "Spread of the devices' gradients, where they are exchanged.",
        ),
        lines(
            "Selection",
            "none",
            {
                name: f"max(airloom_devices_{name})"
                for name in ("available", "scheduled", "delivered", "heard")
            },
            "Devices in the last round. Those that were heard have delivered in any round so far.",
        ),
        lines(
            "Staleness",
            "none",
            _quantiles("airloom_staleness_steps")
            | {"mean": "sum(airloom_staleness_steps_sum) / (sum(airloom_staleness_steps_count) > 0)"},
            "The AP's steps between sending a model and receiving its update, of all updates so far.",
        ),
        lines(
            "Privacy",
            "short",
            {"epsilon": "max(airloom_privacy_epsilon)"},
            "Of the device that has spent most.",
        ),
    ]


def radio() -> list[Any]:
    again = {
        "{{kind}}, importance {{importance}}": "sum by (kind, importance) (airloom_retransmissions_total)"
    }
    band = {"given": "max(airloom_band_given_hertz)", "shared": "max(airloom_band_hertz)"}
    sums = {"measured": "max(airloom_sum_error)", "noise alone": "max(airloom_sum_noise_variance)"}
    so_far = "Of all uploads so far, estimated from a histogram."
    return [
        number("Blocks", "short", "sum(airloom_blocks_total)"),
        number("Retransmissions", "short", "sum(airloom_retransmissions_total)"),
        number("Digital payload", "decbytes", "sum(airloom_radio_bytes_total)"),
        number("Refused uploads", "short", "sum(airloom_refused_uploads_total)"),
        lines(
            "Blocks, by importance", "short", {"{{importance}}": "sum by (importance) (airloom_blocks_total)"}
        ),
        lines("Retransmissions", "short", again),
        lines("SNR", "dB", _quantiles("airloom_snr_decibels", "route"), so_far),
        lines("Delay", "s", _quantiles("airloom_delay_seconds", "route"), so_far),
        lines(
            "Blocks, by route and outcome",
            "short",
            {"{{route}} {{status}}": "sum by (route, status) (airloom_blocks_total)"},
        ),
        lines(
            "Band", "hertz", band, "What the last round's devices were given, and the band that they share."
        ),
        lines(
            "Digital payload, by route",
            "decbytes",
            {"{{route}}": "sum by (route) (airloom_radio_bytes_total)"},
        ),
        lines("Traffic on the wire", "Bps", {"{{role}}": _rate("airloom_sent_bytes_total", "role")}),
        lines("Downlink", "s", {"broadcast": "max(airloom_downlink_seconds)"}, "In the last round."),
        lines(
            "Missed broadcasts",
            "none",
            {"devices": "max(airloom_devices_missed_broadcast)"},
            "In the last round.",
        ),
        lines("Error over the air", "sci", sums, "Mean squared error of each value of the received average."),
    ]


def energy() -> list[Any]:
    spent, planned = "sum(airloom_energy_joules_total)", "max(airloom_planned_energy_joules)"
    slack = "min(airloom_deadline_slack_seconds)"
    return [
        number("Spent", "joule", spent),
        number("Planned", "joule", planned),
        number("Spent a round", "joule", f"{spent} / sum(airloom_rounds_total)"),
        number("Deadline slack", "s", slack),
        lines("Spent and planned", "joule", {"spent": spent, "planned": planned}, "Only a twin has a plan."),
        lines("Energy, by kind", "joule", {"{{kind}}": "sum by (kind) (airloom_energy_joules_total)"}),
        lines("Deadline slack", "s", {"slack": slack}, "Virtual time that a twin has to spare."),
        lines("Local steps", "none", {"steps": "max(airloom_local_steps)"}),
        lines(
            "Devices' batteries",
            "joule",
            {name: f"min(airloom_battery_{name}_joules)" for name in ("least", "mean")},
        ),
        lines("Optimiser time", "s", _quantiles("airloom_optimiser_seconds"), "Wall time to plan a round."),
    ]


def uavs() -> list[Any]:
    def each(metric: str, label: str = "") -> dict[str, str]:
        legend, group = (
            (f"UAV {{{{uav}}}} {{{{{label}}}}}", f"uav, {label}") if label else ("UAV {{uav}}", "uav")
        )
        return {legend: f"sum by ({group}) (airloom_uav_{metric})"}

    return [
        number("Energy of the UAVs", "joule", "sum(airloom_uav_energy_joules_total)"),
        number("Handovers", "short", "sum(airloom_handovers_total)"),
        number("Backhaul payload", "decbytes", "sum(airloom_uav_backhaul_bytes_total)"),
        number("UAVs out", "none", "max(airloom_uav_out)"),
        lines("Devices of each UAV", "none", each("devices"), "In the last round."),
        lines("Route share", "percentunit", {"devices through a UAV": "max(airloom_relayed_ratio)"}),
        lines("Energy", "joule", each("energy_joules_total", "kind")),
        lines("Batteries", "joule", each("battery_joules")),
        lines("Places", "lengthm", each("position_meters", "axis")),
        lines("Backhaul payload", "decbytes", each("backhaul_bytes_total")),
    ]


def texts() -> dict[str, str]:
    """Each file's name and content."""
    made = {}
    for panels in (learning, radio, energy, uavs):
        name = panels.__name__
        others = dashboard.DashboardLink("Airloom").type(DashboardLinkType.DASHBOARDS).tags(["airloom"])
        board = dashboard.Dashboard(f"Airloom: {name}").uid(f"airloom-{name}").tags(["airloom"])
        board.time("now-15m", "now").refresh("5s").tooltip(DashboardCursorSync.CROSSHAIR)
        board.links([others.keep_time(True).include_vars(True).placement(None)])  # type: ignore[arg-type]  # not in a menu
        runs = dashboard.QueryVariable("run").label("Runs").datasource(_SOURCE).multi(True)
        runs.query("label_values(airloom_run_active, run)").refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        board.with_variable(runs.include_all(True).all_value(".*").current(_ALL_RUNS))
        for index, panel in enumerate(panels(), start=1):
            board.with_panel(panel.id(index))
        made[f"{name}.json"] = json.dumps(board.build(), cls=JSONEncoder, sort_keys=True, indent=1) + "\n"
    return made


if __name__ == "__main__":
    for file, text in texts().items():
        (FOLDER / file).write_text(text)
