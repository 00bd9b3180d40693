"""SALAD's online choice of its step: students with different steps are held against a teacher who looks back.

The authors fit the teacher by 500 gradient steps from a random start, and may choose its knots by cross-validation. We
take their option of fixed knots, and reach the same fit by a few damped Newton steps. Each student runs along, which
equals their replay of the whole history.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from lighttune_agents.protocol.step import clipped, record
from lighttune_gym.jit import helper

_STEPS = np.arange(1, 20) / 10
_PERIOD, _WINDOW, _N_KNOTS, _NEWTON_STEPS = 200, 300, 10, 8
TEACHER = record(
    rank=int,
    count=int,
    students_db=(float, len(_STEPS)),
    # Rings over the latest outcomes.
    traces_db=(np.float32, (_WINDOW, len(_STEPS))),
    **dict.fromkeys(("centres_db", "scales_db", "nacks"), (np.float32, _WINDOW)),
    **dict.fromkeys(("knots_db", "slopes", "curvatures"), (float, _N_KNOTS)),
)


@register_jitable
def bler_at(sinr_db: float, centre_db: float, scale_db: float) -> float:
    """Return the sigmoid's BLER."""
    return 1 / (1 + math.exp(min((sinr_db - centre_db) / scale_db, 50.0)))


@helper
def move_db(bler: float, nack: float, scale_db: float) -> float:
    """Return what an outcome adds to an estimate, for a step of 1."""
    return (bler - nack) / clipped(scale_db, 0.5, 2.0)


@helper
def _place(own: Any, age: int, count: int) -> tuple[int, int, float]:
    """Return an outcome's place in the rings, the knot before it and the way on to the next; the oldest is 0."""
    position = age / count * (_N_KNOTS - 1)
    return (own["count"] - count + age) % _WINDOW, int(position), position % 1


@helper
def _fit(own: Any, count: int) -> None:
    """Find the piecewise linear SINR of least cross-entropy."""
    knots_db, slopes, curvatures = own["knots_db"], own["slopes"], own["curvatures"]
    for knot in range(_N_KNOTS):
        knots_db[knot] = own["traces_db"][_place(own, knot * (count - 1) // (_N_KNOTS - 1), count)[0], 2]
    for _ in range(_NEWTON_STEPS):
        slopes[:], curvatures[:] = 0.0, 1.0
        for age in range(count):
            place, knot, way = _place(own, age, count)
            sinr_db, scale_db = (1 - way) * knots_db[knot] + way * knots_db[knot + 1], own["scales_db"][place]
            bler = bler_at(sinr_db, own["centres_db"][place], scale_db)
            for near, weight in (knot, 1 - way), (knot + 1, way):
                slopes[near] += weight * (own["nacks"][place] - bler) / scale_db
                curvatures[near] += weight * bler * (1 - bler) / scale_db**2
        for knot in range(_N_KNOTS):
            knots_db[knot] -= clipped(slopes[knot] / curvatures[knot], -1.0, 1.0)


@helper
def _best_step(own: Any, count: int) -> float:
    best, least = 0, np.inf
    for student in range(len(_STEPS)):
        squares = 0.0
        for age in range(count):
            place, knot, way = _place(own, age, count)
            taught_db = (1 - way) * own["knots_db"][knot] + way * own["knots_db"][knot + 1]
            squares += (own["traces_db"][place, student] - taught_db) ** 2
        best, least = (student, squares) if squares < least else (best, least)
    return _STEPS[best]


@helper
def teach(own: Any, rank: int, sinr_db: float, centre_db: float, scale_db: float, nack: bool, step: float) -> float:
    """Take an outcome, and return the step to use from now on. At another rank it starts anew, from `sinr_db`."""
    if rank != own["rank"]:
        own["rank"], own["count"], own["students_db"][:] = rank, 0, sinr_db
    place, students_db = own["count"] % _WINDOW, own["students_db"]
    own["centres_db"][place], own["scales_db"][place], own["nacks"][place] = centre_db, scale_db, nack
    for student in range(len(_STEPS)):
        own["traces_db"][place, student] = students_db[student]
        bler = clipped(bler_at(students_db[student], centre_db, scale_db), 0.05, 0.95)
        students_db[student] += _STEPS[student] * move_db(bler, nack, scale_db)
    own["count"] += 1
    if own["count"] % _PERIOD:
        return step
    _fit(own, min(own["count"], _WINDOW))
    return _best_step(own, min(own["count"], _WINDOW))
