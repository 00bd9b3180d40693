"""The built-in agents, one entry each. An agent is imported only when it is asked for, so its parts are named here."""

from typing import NamedTuple

from lighttune_agents.protocol.spec import AgentSpec


class Entry(NamedTuple):
    """What an `AgentSpec` is made from. Paths are relative to this package."""

    class_path: str
    summary: str
    preset_of: str | None = None  # the algorithm of which it is a further name
    defaults: dict[str, int | bool] = {}  # noqa: RUF012
    tuning: str | None = None  # the stem of its shipped tuning files
    is_as_published: bool = False  # It takes a tuning only on request.
    is_classical: bool = False  # It has no trained weights, and is no oracle.
    trainer_path: str | None = None
    training_env: str = AgentSpec.training_env


def _classical(class_path: str, summary: str, tuning: str | None = None, preset_of: str | None = None) -> Entry:
    return Entry(f"classical.{class_path}", summary, preset_of, tuning=tuning, is_classical=True)


def _broad(name: str, narrow: Entry) -> Entry:
    """Return the twin of an agent that was trained on one link."""
    return narrow._replace(
        class_path=narrow.class_path.replace(":", ":Broad"),
        summary=f"{name}, trained on the whole range of links",
        preset_of=narrow.preset_of or name,
        tuning=f"{narrow.tuning}-broad",
        training_env=AgentSpec.training_env,
    )


_NARROW_ENV = "LinkAdapt-TDLA30-v0"
_GNB_ENV = "LinkAdaptSlot-Random-v0"
_OLLA = _classical("olla:Olla", "The table with an outer loop")
_CQI_TUNE = Entry(
    "lighttune.cqi_tune:CqiTune",
    "LightTune, choosing the level",
    preset_of="lighttune",
    tuning="ri-cqi-tune",  # The two differ only in the ranks that they may take, and share their tunings.
    trainer_path="lighttune.train:classifier",
    training_env=_NARROW_ENV,
)
_RI_CQI_TUNE = _CQI_TUNE._replace(summary="LightTune, choosing rank and level", defaults={"rank_span": 1})
_FROZEN = Entry(_CQI_TUNE.class_path, "", preset_of="lighttune", tuning="ri-cqi-tune")
_BACKPROP_TUNE = Entry(
    "lighttune.rivals:BackpropTune",
    "cqi-tune's loop, by backpropagation",
    tuning="backprop-tune",
    trainer_path="lighttune.train:bler_regressor",
    training_env=_NARROW_ENV,
)
BUILT_IN = {
    "fixed": _classical("fixed:Fixed", "One rank and level throughout"),
    "illa": _classical("illa:Illa", "The table alone"),
    "olla": _OLLA,
    "olla-backoff": _OLLA._replace(
        summary="OLLA that always takes one level less", preset_of="olla", defaults={"backoff": 1}
    ),
    "olla-per-block": _classical(
        "olla:PerBlockOlla", "OLLA that takes a step for every block, also at the UE", preset_of="olla"
    ),
    "olla-tuned": _classical("olla:Olla", "OLLA with a CSI filter, tuned", "olla", preset_of="olla"),
    "olla-predictive": _classical(
        "olla_predictive:PredictiveOlla", "OLLA behind a linear predictor, tuned", "olla-predictive"
    ),
    "olla-per-rank": _classical(
        "olla_per_rank:PerRankOlla", "OLLA with an offset for each rank, tuned", "olla-per-rank"
    ),
    "olla-coordinated": _classical(
        "olla_coordinated:CoordinatedOlla", "OLLA with an offset for each neighbouring cell, tuned", "olla-coordinated"
    ),
    "olla-sessions": _classical(
        "olla_sessions:SessionOlla", "OLLA that starts a user from its cell's experience, tuned", "olla-sessions"
    ),
    "olla-deadline": _classical(
        "olla_deadline:DeadlineOlla", "OLLA that minds queues and deadlines, tuned", "olla-deadline"
    ),
    "grid-filter": _classical("grid_filter:GridFilter", "A Bayesian filter on ACK/NACKs, tuned", "grid-filter"),
    "nostradamus": Entry(
        "classical.nostradamus:Nostradamus",
        "Boosted trees that move OLLA's MCS by one, tuned",
        tuning="nostradamus",
        trainer_path="classical.nostradamus:train",
        training_env=_GNB_ENV,
    ),
    "olla-sinr": _classical("olla_sinr:SinrOlla", "OLLA on the SINR of received blocks, tuned", "olla-sinr"),
    "olla-subband": _classical("olla_subband:SubbandOlla", "OLLA on the CQIs of its grant's subbands"),
    "olla-channel": _classical("olla_channel:ChannelOlla", "OLLA behind a linear predictor of the channel"),
    "olla-soft": _classical("margins.soft_olla:SoftOlla", "OLLA that steers by near misses, tuned", "olla-soft"),
    "backoff": _classical("margins.backoff:Backoff", "A fixed margin off the latest report, tuned", "backoff"),
    "worst-of-n": _classical("margins.worst:WorstOfN", "The worst of the last N reports, tuned", "worst-of-n"),
    "mean-deviation": _classical(
        "margins.deviation:MeanDeviation", "The mean less k deviations, tuned", "mean-deviation"
    ),
    "conformal": _classical("margins.conformal:Conformal", "An adaptive quantile of the error, tuned", "conformal"),
    "salad": _classical("salad:Salad", "SALAD as published", "salad")._replace(is_as_published=True),
    "salad-tuned": _classical("salad:Salad", "SALAD, tuned", "salad", preset_of="salad"),
    "thompson": _classical("thompson:Thompson", "Latent Thompson sampling, tuned", "thompson"),
    "oai": _classical("oai:Oai", "OpenAirInterface's rule of 2026"),
    "oai-tuned": _classical("oai:Oai", "OpenAirInterface's rule, tuned", "oai", preset_of="oai"),
    "oai-olla": _classical(
        "oai_olla:OaiOlla", "The outer loop that OpenAirInterface proposed in 2026, at its 1 % target"
    ),
    "oai-olla-tuned": _classical(
        "oai_olla:OaiOlla", "OpenAirInterface's proposed loop, tuned", "oai-olla", preset_of="oai-olla"
    ),
    "srsran": _classical("srsran:Srsran", "srsRAN's OLLA of February 2026, at its 1 % target"),
    "srsran-tuned": _classical("srsran:Srsran", "srsRAN's OLLA, tuned", "srsran", preset_of="srsran"),
    "cqi-tune": _CQI_TUNE,
    "cqi-tune-broad": _broad("cqi-tune", _CQI_TUNE),
    "ri-cqi-tune": _RI_CQI_TUNE,
    "ri-cqi-tune-broad": _broad("ri-cqi-tune", _RI_CQI_TUNE),
    "lighttune": _broad("ri-cqi-tune", _RI_CQI_TUNE)._replace(
        summary="The paper's RI-CQI-Tune, trained on the whole range of links", preset_of=None
    ),
    "cqi-tune-frozen": _FROZEN._replace(summary="cqi-tune without online tuning", defaults={"frozen": True}),
    "ri-cqi-tune-frozen": _FROZEN._replace(
        summary="ri-cqi-tune without online tuning", defaults={"rank_span": 1, "frozen": True}
    ),
    "backprop-tune": _BACKPROP_TUNE,
    "backprop-tune-broad": _broad("backprop-tune", _BACKPROP_TUNE),
    "mlp-se": Entry(
        "lighttune.rivals:MlpSe",
        "A spectral-efficiency network with an ACK/NACK correction",
        tuning="mlp-se",
        trainer_path="lighttune.train:efficiency_regressor",
        training_env=_NARROW_ENV,
    ),
    "lighttune-plus": Entry(
        "plus.agent:Plus",
        "Our own calibrated BLER predictor, which is not the paper's, tuned",
        tuning="lighttune-plus",
        trainer_path="plus.train:forecast",
    ),
    "ppo": Entry("rl.policy:Ppo", "PPO trained on Random", trainer_path="rl.train:ppo"),
    "dqn": Entry("rl.policy:Dqn", "DQN trained on Random", trainer_path="rl.train:dqn"),
    "recurrent-ppo": Entry(
        "rl.policy:RecurrentPpo", "PPO with an LSTM, trained on Random", trainer_path="rl.train:recurrent_ppo"
    ),
    "ppo-mixed": Entry(
        "rl.policy:MixedPpo", "PPO trained on the whole range of links", preset_of="ppo", trainer_path="rl.train:ppo"
    ),
    "lolla": Entry(
        "rl.lolla:Lolla",
        "A policy that sets OLLA's offset, tuned",
        tuning="lolla",
        trainer_path="rl.train:offset_policy",
        training_env=_GNB_ENV,
    ),
    "ppo-narrow": Entry("rl.policy:NarrowPpo", "PPO trained on TDLA30 alone", preset_of="ppo"),
    "ppo-siso": Entry("rl.policy:SisoPpo", "PPO trained on Siso", preset_of="ppo"),
    "genie": Entry("classical.oracles:Genie", "Oracle: knows the coming channel"),
    "late-genie": Entry(
        "classical.late_genie:LateGenie", "Oracle: knows the past channel, as late as a gNB hears of it"
    ),
    "best-fixed": Entry("classical.oracles:BestFixed", "Oracle: the best constant action in hindsight"),
}
