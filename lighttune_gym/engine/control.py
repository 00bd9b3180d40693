"""Errors of the control channels: at a constant rate, or at one that falls as the user's mean SINR rises."""

from typing import NamedTuple

from lighttune_gym.channel.streams import uniform
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.kernels.jit import helper

# The lowest SNR at which TS 38.101-4 5.3 asks for 1 % of missed grants, by the UE's antennas.
_GRANT_SNR_DB = {1: 5.8, 2: -2.1, 4: -4.5}
# TS 38.104 8.3.3, PUCCH format 1 on two antennas in 10 MHz: 1 % of missed ACKs, and 0.1 % of NACKs heard as ACKs.
_ACK_SNR_DB, _NACK_SNR_DB = -4.4, -3.6
_UPLINK_DIVERSITY = 2


class ErrorRate(NamedTuple):
    """The chance is `limit` up to the knee, and falls from there as an outage under Rayleigh fading does."""

    limit: float
    knee_lin: float
    diversity: int  # the slope, in decades for 10 dB; 0 for a constant rate


class ControlErrors(NamedTuple):
    """For each transmission."""

    grant_miss: ErrorRate
    ack_miss: ErrorRate
    nack_to_ack: ErrorRate


def control_errors(scenario: Scenario) -> ControlErrors:
    """Return a scenario's. The answer is taken to meet the downlink's SINR: the UE has less power, but on one PRB."""

    def rate(field: float | str, limit: float, knee_db: float, diversity: int) -> ErrorRate:
        if isinstance(field, str):
            return ErrorRate(limit, 10 ** (knee_db / 10), diversity)
        return ErrorRate(field, 1.0, 0)

    n_rx = min(scenario.n_rx, 4)
    return ControlErrors(
        rate(scenario.grant_miss_rate, 0.01, _GRANT_SNR_DB[n_rx], max(n_rx, 2)),
        rate(scenario.ack_miss_rate, 0.01, _ACK_SNR_DB, _UPLINK_DIVERSITY),
        rate(scenario.nack_to_ack_rate, 0.001, _NACK_SNR_DB, _UPLINK_DIVERSITY),
    )


@helper
def happens(rate: ErrorRate, sinr_lin: float, key: int, index: int) -> bool:
    """Draw an error."""
    if not rate.limit:
        return False
    draw = uniform(key, index)
    return draw < rate.limit and draw < rate.limit * (rate.knee_lin / sinr_lin) ** rate.diversity


@helper
def chance_of(rate: ErrorRate, sinr_lin: float) -> float:
    """Return the chance of what `happens` draws."""
    return rate.limit * min((rate.knee_lin / sinr_lin) ** rate.diversity, 1.0) if rate.limit else 0.0
