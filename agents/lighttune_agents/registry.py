"""Agents by name: the built-in ones, and those of the entry point group `lighttune.agents`."""

import difflib
import inspect
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import ValidationError

from lighttune_agents.protocol import Agent


class Entry(NamedTuple):
    """A built-in agent."""

    home: str
    summary: str
    defaults: dict[str, Any] = {}  # noqa: RUF012
    tuning: str | None = None  # the stem of its shipped tuning files
    track: str | None = None


def _for_both_tracks(name: str, home: str, summary: str, tuning: str) -> dict[str, Entry]:
    return {
        name: Entry(home, f"{summary}, tuned for throughput", tuning=tuning, track="throughput"),
        f"{name}-capped": Entry(home, f"{summary}, tuned for a BLER of at most 12 %", tuning=tuning, track="bler"),
    }


_OLLA, _CQI_TUNE = "classical.olla:Olla", "lighttune.cqi_tune:CqiTune"
BUILT_IN = {
    "fixed": Entry("classical.fixed:Fixed", "One rank and level throughout"),
    "illa": Entry("classical.illa:Illa", "The table alone"),
    "olla": Entry(_OLLA, "The table with an outer loop, at a 10 % target"),
    "olla-backoff": Entry(_OLLA, "OLLA that always takes one level less", {"backoff": 1}),
    **_for_both_tracks("olla-tuned", _OLLA, "OLLA with a CSI filter", "olla"),
    **_for_both_tracks(
        "olla-predictive",
        "classical.olla_predictive:PredictiveOlla",
        "OLLA behind a linear predictor",
        "olla-predictive",
    ),
    **_for_both_tracks("salad", "classical.salad:Salad", "SALAD", "salad"),
    "thompson": Entry("classical.thompson:Thompson", "Latent Thompson sampling, tuned", tuning="thompson"),
    "oai": Entry("classical.oai:Oai", "OpenAirInterface's rule of March 2024"),
    "srsran": Entry("classical.srsran:Srsran", "srsRAN's OLLA of February 2026, at its 1 % target"),
    "srsran-tuned": Entry("classical.srsran:Srsran", "The same, tuned for throughput", tuning="srsran"),
    "cqi-tune": Entry(_CQI_TUNE, "LightTune, choosing the level"),
    "ri-cqi-tune": Entry(_CQI_TUNE, "LightTune, choosing rank and level", {"rank_span": 1}),
    "cqi-tune-frozen": Entry(_CQI_TUNE, "cqi-tune without online tuning", {"frozen": True}),
    "ri-cqi-tune-frozen": Entry(_CQI_TUNE, "ri-cqi-tune without online tuning", {"rank_span": 1, "frozen": True}),
    "backprop-tune": Entry("lighttune.rivals:BackpropTune", "cqi-tune's loop, by backpropagation"),
    "mlp-se": Entry("lighttune.rivals:MlpSe", "A spectral-efficiency network with an ACK/NACK correction"),
    **_for_both_tracks("lighttune-plus", "plus.agent:Plus", "Our calibrated BLER predictor", "lighttune-plus"),
    "ppo": Entry("rl.policy:Ppo", "PPO trained on Random"),
    "dqn": Entry("rl.policy:Dqn", "DQN trained on Random"),
    "recurrent-ppo": Entry("rl.policy:RecurrentPpo", "PPO with an LSTM, trained on Random"),
    "ppo-narrow": Entry("rl.policy:NarrowPpo", "PPO trained on TDLA30 alone"),
    "ppo-siso": Entry("rl.policy:SisoPpo", "PPO trained on Siso"),
    "genie": Entry("classical.oracles:Genie", "Oracle: knows the coming channel"),
    "best-fixed": Entry("classical.oracles:BestFixed", "Oracle: the best constant action in hindsight"),
}


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="lighttune.agents") if point.name not in BUILT_IN}


def names() -> list[str]:
    """Return every name that `make` takes."""
    return [*BUILT_IN, *sorted(_plugins())]


def construct(name: str, factory: Callable[..., Agent], /, **parameters: Any) -> Agent:
    """Call an agent's class; a wrong parameter raises a ValueError that names it, its unit and its value."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise ValueError(
            f"agent {name!r}: {error}; its parameters are {', '.join(signature.parameters) or 'none'}"
        ) from None
    try:
        return factory(**parameters)
    except ValidationError as error:
        first = error.errors()[0]
        field = getattr(factory, "__pydantic_fields__", {}).get(first["loc"][0] if first["loc"] else "")
        if field is None:
            raise
        rule = f"must be {field.description}" if field.description else first["msg"].removeprefix("Input ")
        raise ValueError(f"agent {name!r}: {first['loc'][0]} {rule}, got {first['input']!r}") from None


def make(name: str, /, **parameters: Any) -> Agent:
    """Build an agent. Tuned ones also take `tuned_for`: "paper", "slot", "shift", "none" or a tuning file."""
    if name not in BUILT_IN:
        if name not in _plugins():
            close = difflib.get_close_matches(name, names(), n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the agents are {', '.join(names())}"
            raise ValueError(f"unknown agent {name!r}; {hint}")
        return construct(name, _plugins()[name].load(), **parameters)
    entry = BUILT_IN[name]
    build = partial(construct, name, resolve_name(f"lighttune_agents.{entry.home}"), **entry.defaults)
    if entry.tuning is None:
        return build(**parameters)
    from lighttune_agents.tuned import Tuned

    tuned_for = parameters.pop("tuned_for", None)
    return Tuned(build, entry.tuning, entry.track or "throughput", tuned_for and str(tuned_for), parameters)
