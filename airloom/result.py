"""A finished run, as Python sees it."""

from os import PathLike
from pathlib import Path
from typing import Any

from airloom_core.errors import BadInput
from ap_server.folder import RunFolder


class Result:
    """Opens a run folder. The entries of summary.json are attributes too: `result.accuracy`."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self.scenario = RunFolder(self.folder).scenario()
        summary = RunFolder(self.folder).summary()
        if summary is None:
            raise BadInput(f"{folder} has no summary.json: its run is still going, or needs `airloom resume`")
        self.summary: dict[str, Any] = summary

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["summary"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __str__(self) -> str:
        summary, scores = self.summary, []
        if summary["accuracy"] is not None:
            scores.append(f"accuracy {summary['accuracy']:.2%}")
        if summary["loss"] is not None:
            scores.append(f"loss {summary['loss']:.4g}")
        samples = summary["samples_received"]
        work = f"{summary['rounds']} rounds" if samples is None else f"{samples} samples"
        lines = {
            summary["status"]: ", ".join([*scores, f"{work} from {summary['devices']} devices"]),
            "radio": f"{summary['blocks_used']} blocks, {summary['virtual_time_s']:.4g} s of virtual time",
            "energy": f"{summary['energy_j']:.4g} J "
            f"({summary['compute_energy_j']:.3g} computing, {summary['radio_energy_j']:.3g} radio)",
            "model": f"{summary['model_sha256'] or '-':.16} after {summary['wall_time_s']:.1f} s of wall time",
            "folder": str(self.folder),
        }
        return "\n".join(f"{name:<12}{text}" for name, text in lines.items())

    __repr__ = __str__
