"""Says which settings of a search are played again on fresh seeds, and which of those is chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

from lighttune_agents.protocol.agent import Parameters
from lighttune_agents.stored.tunings import blended
from lighttune_benchmarks.tuning.search import is_range, rounded
from lighttune_benchmarks.tuning.trials import Demand, Trial

# The search's few seeds tell a BLER only roughly. So the best trial under each of these excesses is a finalist.
_FINALISTS_EXCESSES = (1.1, 1.0, 0.92, 0.8, 0.6, 0.3, 0.1)
_N_OPEN_FINALISTS = 2
_PRICE_OF_A_MISS = 3  # percent of the score, for each percent by which the worst link is over its limit
_SHY_EXCESS = 0.5
_SHARES_OF_THE_WAY = (0.2, 0.4, 0.6, 0.8)


def finalists(trials: Sequence[Trial], has_ceiling: bool, defenders: Sequence[Parameters]) -> list[Parameters]:
    """Return the settings to play again. The defenders are among them, whatever the search has found."""
    ranked = sorted(trials, key=lambda trial: -trial.score)
    if has_ceiling:
        chosen = [next((one for one in ranked if one.excess <= most), ranked[0]) for most in _FINALISTS_EXCESSES]
        chosen += [ranked[0], min(ranked, key=lambda trial: trial.excess)]
    else:
        chosen = ranked[:_N_OPEN_FINALISTS]
    settings = [*(trial.parameters for trial in chosen), *defenders]
    return [parameters for place, parameters in enumerate(settings) if parameters not in settings[:place]]


def bolder_settings(
    finals: Sequence[Trial], demand: Demand, space: Mapping[str, Any], own: Parameters, is_fine: bool
) -> list[Parameters]:
    """Return settings on the way from a needlessly shy winner to a finalist that was too bold.

    Rare errors come from a few bad links, which the search's seeds mostly lack. So on the fresh seeds every finalist
    may fail, but for one that is far too careful.

    Args:
        own: The agent's own values, which hold where the winner has none.
        is_fine: Whether the way leads to the least bold of those finalists, and not to the boldest.
    """
    winner = best(finals, demand)
    too_bold = [trial for trial in finals if trial.parameters and trial.score > winner.score]
    if winner.verdict.status != "within" or winner.excess > _SHY_EXCESS or not too_bold:
        return []
    too_bold.sort(key=lambda trial: trial.score)
    goal = too_bold[0] if is_fine else too_bold[-1]
    start = own | winner.parameters
    # A listed parameter may allow no other values.
    end = {name: value for name, value in goal.parameters.items() if is_range(space.get(name))}
    settings = [start | blended(start, end, share) for share in _SHARES_OF_THE_WAY]
    return [{name: rounded(value) for name, value in one.items()} for one in settings if one != start]


def best(trials: Sequence[Trial], demand: Demand) -> Trial:
    """Return the best trial that is shown to keep its ceiling, or else the one that comes nearest.

    Against a yardstick the means decide. On so many links with few seeds each, only a needlessly shy trial has all
    its bounds within. Some link is then often just over its limit, which must not cost all others most of their
    throughput. So a miss has a price, and is no bar.
    """
    if demand.yardstick:
        return max(trials, key=lambda trial: trial.score / max(trial.excess, 1) ** _PRICE_OF_A_MISS)
    within = [trial for trial in trials if trial.verdict.status == "within"]
    within = [trial for trial in within if trial.excess <= 1] or within
    if may_keep_it := within or [trial for trial in trials if trial.excess <= 1]:
        return max(may_keep_it, key=lambda trial: trial.score)
    return min(trials, key=lambda trial: trial.excess)
