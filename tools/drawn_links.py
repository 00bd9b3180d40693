"""Suites of links that are drawn from the whole training range, for the general tunings and their check."""

from typing import Any

import numpy as np

from lighttune_agents.protocol.training_links import mixed_link
from lighttune_benchmarks.suites.suite import Row, Suite
from lighttune_gym import scenario_of
from lighttune_gym.config.seeds import FIRST_TUNING_SEED
from lighttune_gym.hints import Fields

ROLES = {"ue": "ue", "slot": "slot", "uplink": "slot"}  # each with its family
_ENVS = {"ue": "LinkAdapt-Random-v0", "slot": "LinkAdaptSlot-Random-v0"}
_SNR_RANGE_DB = (0.0, 40.0)  # of those ids
_STEPS = {"ue": 100, "slot": 4000, "uplink": 3000}
_MOST_UE_SLOTS = 12_000
# Timings and speeds beyond the training range. Every fourth link has one, as a loop must hold there too.
_RARE_SOUNDINGS: list[dict[str, Any]] = [{"srs_period_ms": 640}, {"srs_period_ms": 2560}]
_SLOW_FEEDBACK: list[dict[str, Any]] = [{"harq_processes": 1}, {"harq_delay_slots": 64}, {"harq_processes": 4}]
_HARD = {
    "ue": [*_SLOW_FEEDBACK, {"doppler_hz": 1000}, {"csi_bias_db": 6}],
    "slot": [*_SLOW_FEEDBACK, {"doppler_hz": 2000}, {"csi_period_ms": 1280}, {"csi_bias_db": 8}],
    "uplink": [*_RARE_SOUNDINGS, {"harq_processes": 1}, {"k2_slots": 32}, {"doppler_hz": 1500}],
}


# Every eighth link has reports that are far off, and is judged from its first block. A real scheduler's sessions are
# short and its rank need not be the reported one, so a loop that takes seconds to settle is no general setting.
_COLD_BIAS_DB = 10


def _is_cold(number: int) -> bool:
    return number % 8 == 5


def _fields(role: str, number: int, rng: np.random.Generator) -> Fields:
    family = ROLES[role]
    fields = mixed_link(family, rng)
    while (fields.get("direction") == "uplink") != (role == "uplink"):
        fields = mixed_link(family, rng)
    if number % 4 == 3:
        hard = _HARD[role][number // 4 % len(_HARD[role])]
        fields = {name: value for name, value in fields.items() if name != "speed_kmh" or "doppler_hz" not in hard}
        fields = {name: value for name, value in fields.items() if name != "carrier_ghz" or "speed_kmh" in fields}
        fields |= hard if fields.get("profile") != "AWGN" or "doppler_hz" not in hard else {}
    if _is_cold(number):
        fields["csi_bias_db"] = _COLD_BIAS_DB
    # A link has one SNR, so that its seeds differ only as those of a board do.
    level = "path_loss_db" if "p0_dbm" in fields else "snr_db"
    fields[level] = round(rng.uniform(*fields.get(level, _SNR_RANGE_DB)), 1)
    period_slots = scenario_of(_ENVS[family], **fields)[0].csi_period_slots
    n_steps = _STEPS[role] if family == "slot" else int(np.clip(_MOST_UE_SLOTS // period_slots, 30, 150))
    return fields | {"episode_steps": n_steps}


def drawn_suite(role: str, n_links: int, draw: int) -> Suite:
    """Return so many links of a role. Searches play the draw 0, and so any other holds links that none has played."""
    rng = np.random.default_rng([FIRST_TUNING_SEED, draw, list(ROLES).index(role)])
    rows = [
        Row(
            env=_ENVS[ROLES[role]],
            name=f"link {number}",
            fields=_fields(role, number, rng),
            warm_up_ms=0 if _is_cold(number) else None,
        )
        for number in range(n_links)
    ]
    return Suite(name=f"general-{role}", scenarios=rows, warm_up_ms=2000, most_warm_up_share=0.3334)
