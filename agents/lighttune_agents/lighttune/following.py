"""Keeps a tuned predictor honest. Both parts are ours, and LightTune and its control have the same.

An offline calibration is wrong once the weights or the link have moved. So the log odds of a predicted BLER get a gain
and a shift, which follow every period's outcome; a cell's users share them. And neither they nor the tuned weights are
used until they have predicted better than what was trained, so that tuning does not harm a link that needs none.
"""

import numpy as np

from lighttune_agents.rules import Record, clipped, helper, local, record
from lighttune_agents.rules.regression import fit, forget, log_likelihood, logit, regression_type, sigmoid

TRAINED, TUNED = range(2)  # the weights
_PRIOR_VARIANCES = np.array([2.0, 0.4])  # of the shift and of the gain
_FORGOTTEN = 3e-4  # with each period
_LEAST_BLER = 1e-4
_MOST_BLOCKS = 8  # A period's blocks fail together, so each counts half, and only so many count.
# In the log odds that a change predicts better: the proof that it needs, and the limits of what is remembered.
_PROOF, _LEAST_EVIDENCE, _MOST_EVIDENCE = 2.0, -6.0, 12.0
# The same three for the absolute error that tuning has saved, by which a period's predicted BLER is judged.
_NEEDED_LEAD, _LEAST_LEAD, _MOST_LEAD = 0.25, -0.25, 2.0
_LEAST_GAIN = 0.05
_WORK = record(inputs=(np.float32, len(_PRIOR_VARIANCES)))
_CALIBRATION = record(is_begun=bool, evidence=float, regression=regression_type(len(_PRIOR_VARIANCES)))
# The fields of a state. Each kind of weights has its own calibration.
FOLLOWING = {"frozen": bool, "follows": bool, "scores_frozen": bool, "delta": float} | {
    "tuning_evidence": float,
    "lead": float,
    "shared": record(calibrations=(_CALIBRATION, 2)),
}


@helper
def weights_in_use(state: Record) -> int:
    """Return TRAINED or TUNED."""
    return TUNED if state.tuning_evidence > _PROOF or not state.follows else TRAINED


@helper
def _log_odds(chance: float) -> float:
    return logit(clipped(chance, _LEAST_BLER, 1 - _LEAST_BLER))


@helper
def _calibrated(calibration: Record, chance: float) -> float:
    gain = 1.0 + calibration.regression.weights[1]
    return sigmoid(gain * _log_odds(chance) + calibration.regression.weights[0])


@helper
def followed(state: Record, kind: int, chance: float) -> float:
    """Return a chance that one kind of weights has given, as it is used."""
    calibration = state.shared.calibrations[kind]
    return _calibrated(calibration, chance) if calibration.evidence > _PROOF else chance


@helper
def predict_period(state: Record, period: Record, by_trained: float, by_tuned: float) -> None:
    """Take a period's BLER as the trained weights alone predict it, and as the tuned and calibrated ones do."""
    period.frozen_bler, period.predicted_bler = by_trained, by_tuned
    is_tuned = not state.scores_frozen and (state.lead > _NEEDED_LEAD or not state.follows)
    state.predicted_bler = by_tuned if is_tuned else by_trained


@helper
def _weighed(evidence: float, chance: float, other_chance: float, bler: float, n_blocks: float) -> float:
    """Add by how much one chance has predicted a BLER better than another."""
    of_one = log_likelihood(clipped(chance, _LEAST_BLER, 1 - _LEAST_BLER), bler)
    of_other = log_likelihood(clipped(other_chance, _LEAST_BLER, 1 - _LEAST_BLER), bler)
    return clipped(evidence + n_blocks * (of_one - of_other), _LEAST_EVIDENCE, _MOST_EVIDENCE)


@helper
def _calibrate(calibration: Record, chance: float, bler: float, n_blocks: float) -> None:
    forget(calibration.regression, _PRIOR_VARIANCES, _FORGOTTEN if calibration.is_begun else 1.0)
    calibration.is_begun = True
    calibrated = _calibrated(calibration, chance)
    calibration.evidence = _weighed(calibration.evidence, calibrated, chance, bler, n_blocks)
    work = local(_WORK)
    work.inputs[0] = 1.0
    work.inputs[1] = _log_odds(chance)
    fit(calibration.regression, work.inputs, calibrated, bler, n_blocks, 0.0)
    calibration.regression.weights[1] = max(calibration.regression.weights[1], _LEAST_GAIN - 1)


@helper
def follow(state: Record, period: Record, by_trained: float, by_tuned: float, bler: float) -> None:
    """Take a period's BLER, with what each kind of weights predicts for it."""
    saved = abs(period.frozen_bler - bler) - abs(period.predicted_bler - bler)
    state.lead = clipped(state.lead + saved, _LEAST_LEAD, _MOST_LEAD)
    n_blocks = min(period.n_counted, _MOST_BLOCKS) / 2
    of_tuned, of_trained = followed(state, TUNED, by_tuned), followed(state, TRAINED, by_trained)
    state.tuning_evidence = _weighed(state.tuning_evidence, of_tuned, of_trained, bler, n_blocks)
    _calibrate(state.shared.calibrations[TRAINED], by_trained, bler, n_blocks)
    _calibrate(state.shared.calibrations[TUNED], by_tuned, bler, n_blocks)
