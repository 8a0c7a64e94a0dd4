"""Episodes as a Gymnasium environment."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from airloom.env_defaults import feature_count, features, gain_in_accuracy, pick_highest
from airloom.episode import Episode, load_episode
from airloom.loading import ScenarioLike
from airloom.running import Options
from airloom.runtimes.kept import KeptRuntime
from airloom_core.effect import idle_keys, refuse_idle
from airloom_core.errors import BadInput
from ap_server.checks import check
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

try:
    import gymnasium
except ModuleNotFoundError as error:
    error.add_note('airloom.Env needs Gymnasium; install it with pip install "airloom[rl]"')
    raise

_FIRST_DRAWN_SEED = 2**32
"""Drawn seeds start here, so that an agent never trains on a small seed that a user picks to test it."""


class Env(gymnasium.Env[Any, Any]):
    """A Gymnasium environment in which an episode is a run of the scenario, and a step is one round.

    It takes the same arguments as `Episode`. These further ones replace the default observation, action and reward.

    :param observe: A function `observe(seen)` that turns an `Observation` into a member of `observation_space`.
    :param act: A function `act(action, seen)` that turns a member of `action_space` into `Orders`.
    :param reward: A function `reward(seen, after)` of the observations before and after a round.
    :param out: A folder in which to keep the run folders. Without it, each is deleted at the next reset.
    """

    def __init__(
        self,
        scenario: ScenarioLike | None = None,
        set: Mapping[str, Any] | None = None,
        *,
        observe: Callable[[Observation], Any] | None = None,
        observation_space: gymnasium.Space[Any] | None = None,
        act: Callable[[Any, Observation], Orders] | None = None,
        action_space: gymnasium.Space[Any] | None = None,
        reward: Callable[[Observation, Observation], float] = gain_in_accuracy,
        out: str | PathLike[str] | None = None,
        render_mode: None = None,
        **options: Any,
    ) -> None:
        if (observation_space is not None and not observe) or (action_space is not None and not act):
            raise BadInput(
                "observation_space goes with observe, and action_space with act; give the function too"
            )
        if render_mode is not None:
            raise BadInput(
                "render_mode: the environment draws nothing; keep its runs with out= and report=True"
            )
        self._options = {"hosts": 1, "report": False} | options
        loaded = load_episode(scenario, set)
        how = Options.of(self._options)
        check(loaded.scenario)
        refuse_idle(idle_keys(loaded.scenario, loaded.changed))
        self.scenario = chosen = loaded.scenario
        count = chosen.devices.count
        self._observe = observe or (lambda seen: features(seen, chosen))
        self._act = act or pick_highest
        self._reward = reward
        self.observation_space = observation_space or gymnasium.spaces.Box(0, 1, (feature_count(count),))
        self.action_space = action_space or gymnasium.spaces.Box(-1, 1, (count,))
        if "seed" in loaded.changed:
            super().reset(seed=chosen.seed)
        self._runs = _Runs(None if out is None else Path(out).resolve(), keeps_nodes=how.runtime == "local")
        weakref.finalize(self, self._runs.close)

    @property
    def episode(self) -> Episode:
        """The current `Episode`, which has the full `observation`, and the `result` once it is done."""
        if self._runs.episode is None:
            raise gymnasium.error.ResetNeeded("there is no episode; call reset first")
        return self._runs.episode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start a new run under `seed`, or under a random seed. `options` changes keys for this episode only."""
        super().reset(seed=seed)
        if seed is None:
            seed = int(self.np_random.integers(_FIRST_DRAWN_SEED, 2**63))
        self._runs.start(self.scenario, {"seed": seed} | (options or {}), self._options)
        seen = self.episode.observation
        shown = self._observe(seen)
        if self.observation_space.shape is not None and np.shape(shown) != self.observation_space.shape:
            raise BadInput(
                f"the observation has shape {np.shape(shown)}, but observation_space has "
                f"{self.observation_space.shape}; give the observation_space that fits"
            )
        return shown, {"seed": seen.seed}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Run one round, and return Gymnasium's `(observation, reward, terminated, truncated, info)`."""
        seen = self.episode.observation
        after = self.episode.step(self._act(action, seen))
        assert after.last
        info = {
            "accuracy": after.last.accuracy,
            "loss": after.last.held_out_loss,
            "time_s": after.time_s,
            "round_energy_j": float(after.last.energy_j.sum()),
        }
        known = {name: value for name, value in info.items() if not np.isnan(value)}
        return self._observe(after), float(self._reward(seen, after)), self.episode.done, False, known

    def close(self) -> None:
        """End the current episode and the environment's processes."""
        self._runs.close()


class _Runs:
    """What an environment must give up: its episode, that one's folder, and the nodes' processes."""

    def __init__(self, out: Path | None, *, keeps_nodes: bool) -> None:
        self._out, self._keeps_nodes = out, keeps_nodes
        self.episode: Episode | None = None
        self._scratch: str | None = None
        self._kept: KeptRuntime | None = None
        self._pid = os.getpid()

    def start(self, scenario: ScenarioLike, changes: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self._end_episode()
        if self._keeps_nodes and self._kept is None:
            self._kept = KeptRuntime()
        if self._out:
            self._out.mkdir(parents=True, exist_ok=True)
            folder = tempfile.mkdtemp(prefix=f"seed-{changes['seed']}-", dir=self._out)
        else:
            folder = self._scratch = tempfile.mkdtemp(prefix="airloom-")
        self.episode = Episode(scenario, changes, out=folder, _kept=self._kept, **options)

    def _end_episode(self) -> None:
        if self._pid != os.getpid():  # a fork of the owner must leave all of it alone
            self.episode = self._scratch = self._kept = None
            self._pid = os.getpid()
        if self.episode:
            self.episode.__exit__(None, None, None)  # which writes the report, if one is asked for
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self.episode = self._scratch = None

    def close(self) -> None:
        self._end_episode()
        if self._kept:
            self._kept.close()
