import pandas as pd

from tests import running

PARKED = {"mobility.speed_km_per_h": 0, "channel.fading": "none"}
FEW_ROUNDS = {"twin.a": 4.0, "twin.deadline_s": 1.0}


def twin(tmp_path, changes=None, scenario="demo", **options):
    return running.run(
        tmp_path, {"training.eval_every": 0} | (changes or {}), scenario, **{"hosts": 1} | options
    )


def table(result, name):
    return pd.read_csv(result.folder / f"{name}.csv")
