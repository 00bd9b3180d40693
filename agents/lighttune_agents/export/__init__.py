"""Writes LightTune as self-contained C99. The C files beside this one are Jinja templates."""

import copy
import math
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import lighttune_agents.forward_forward.online as online
import lighttune_agents.lighttune.features as features
import lighttune_agents.lighttune.selector as selector
from lighttune_agents.forward_forward.calibration import contrast
from lighttune_agents.forward_forward.model import ForwardForward
from lighttune_agents.forward_forward.online import OnlineTuner
from lighttune_agents.lighttune.cqi_tune import CqiTune
from lighttune_agents.stored.writing import Folder, claimed_folder
from lighttune_gym.config.seeds import FIRST_VALIDATION_SEED

__all__ = ["export_agent", "export_classifier"]

_FILES = {"lighttune.h": "lighttune.h", "lighttune.c": "classifier.c", "lighttune_test.c": "lighttune_test.c"}
_MAX_WEIGHTS = 1_000_000
_MAX_DECISIONS = 200_000
_TEST_SAMPLES, _TEST_UPDATES = 1000, 20


class _Event(NamedTuple):
    kind: str
    number: int
    values: tuple[float, ...] = (0.0,)
    rank: int = 0
    cqi: int = 0


class _Sample(NamedTuple):
    features: np.ndarray
    predicted: int
    label: int  # toward which the model is then updated; -1 for none


def _literal(value: Any) -> str:
    """Spell a number, or an array of them, in C."""
    array = np.asarray(value)
    if array.ndim:
        return textwrap.fill("{" + ", ".join(map(_literal, array)) + "}", 116, subsequent_indent="    ")
    if array.dtype.kind in "iu":
        return str(array)
    single = np.float32(array)
    return f"{single if abs(single) > 1e-37 else 0.0}f"  # Compilers warn of denormal constants.


def _claimed(folder: Path) -> AbstractContextManager[Folder]:
    return claimed_folder(Path(folder), "an export", list(_FILES))


def _write(folder: Folder, model: ForwardForward, **context: Any) -> list[Path]:
    layers = model.layers()
    if (n_weights := sum(layer.size for layer in layers)) > _MAX_WEIGHTS:
        raise ValueError(f"a model to export may have {_MAX_WEIGHTS} weights, got {n_weights}")
    calibration = np.ones(int(model.loss == "softplus")) if model.calibration is None else model.calibration
    context |= {"model": model, "calibration": calibration, "contrast": contrast(model.n_classes)}
    context |= {"weights": np.concatenate([layer.ravel() for layer in layers])}
    context |= {"offsets": np.cumsum([0, *(layer.size for layer in layers)])}
    context |= {name: getattr(online, name) for name in ("LEHMER_FACTOR", "LEHMER_MODULUS", "TIE")}
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    templates.filters["c"] = _literal
    with folder.writing() as stage:
        for name, template in _FILES.items():
            (stage / name).write_text(templates.get_template(template).render(context), "utf-8")
    return [folder.path / name for name in _FILES]


def export_classifier(model: ForwardForward, folder: Path, **tuning: Any) -> list[Path]:
    """Write a model's prediction and online update, and return the files. `tuning` is as for `OnlineTuner`."""
    tuner, rng, vectors = OnlineTuner(copy.deepcopy(model), **tuning), np.random.default_rng(0), []
    for number, sample in enumerate(rng.normal(size=(_TEST_SAMPLES, model.n_features)).astype(np.float32)):
        label = -1 if number % (_TEST_SAMPLES // _TEST_UPDATES) else int(rng.integers(model.n_classes))
        vectors.append(_Sample(sample, int(tuner.model.predict(sample)), label))
        if label >= 0:
            tuner.update(sample, label)
    with _claimed(folder) as claimed:
        return _write(claimed, model, agent=None, vectors=vectors, **tuner.settings)


def _recorded(agent: CqiTune, env: Any, seed: int) -> Iterator[_Event]:
    link, (observation, info), has_ended = env.link, env.reset(seed=seed), False
    agent.reset(link, seed)
    yield _Event("RESET", seed)
    while not has_ended:
        action = agent.act(observation, info)
        yield from (_Event("LEARN", period, (bler,)) for period, bler in agent.judged)
        report = link.read(observation, "ri"), tuple(link.read(observation, "sinr_db"))
        yield _Event("DECIDE", *report, link.action_rank[action], link.action_level[action])
        observation, _, _, has_ended, info = env.step(action)


def export_agent(agent: Any, env: Any, folder: Path, n_episodes: int = 8) -> list[Path]:
    """Write a UE's agent for an env's link, with so many of its episodes as test vectors; return the files."""
    link, most_episodes = env.link, _MAX_DECISIONS // env.scenario.episode_steps
    if link.family != "ue":
        raise ValueError("the agent on a device is the UE, so env must be a LinkAdapt- id; got one of the gNB")
    if not 1 <= n_episodes <= most_episodes:
        raise ValueError(f"episodes must be a count from 1 to {most_episodes} at this length, got {n_episodes}")
    agent.reset(link, 0)
    agent = getattr(agent, "agent", agent)  # with its tuned parameters
    is_plain = all(getattr(type(agent), name, None) is getattr(CqiTune, name) for name in ("features", "triggers"))
    if not is_plain or agent.dither or not isinstance(agent.observer, features.Observer):
        raise ValueError(
            "the agent to export must be cqi-tune or ri-cqi-tune, with this release's features and without dither;"
            " for any other ForwardForward, export its .npz file"
        )
    model = copy.deepcopy(agent.model)
    # A period is settled by the answer to a later block, which may first have to wait for a free HARQ process.
    round_trip_slots = link.harq_delay_slots + 2 * len(env.scenario.tdd_pattern)
    n_pending = math.ceil((link.csi_delay_slots + 2 * round_trip_slots) / link.csi_period_slots) + 3
    context = {"n_pending": n_pending, "link": link, "features": features, "selector": selector}
    context |= {"levels_around": features.LEVELS_AROUND["ue"]}
    with _claimed(folder) as claimed:
        seeds = range(FIRST_VALIDATION_SEED, FIRST_VALIDATION_SEED + n_episodes)
        vectors = [event for seed in seeds for event in _recorded(agent, env, seed)]
        return _write(claimed, model, agent=agent, vectors=vectors, **context, **agent.tuner.settings)
