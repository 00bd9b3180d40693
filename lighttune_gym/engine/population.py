"""Who is there: the users of a cell or a network, and with sessions the ones that take their places in turn.

All of it is drawn from the episode's key. A user leaves at a set time and not when it has been served, so that every
agent meets the same users.
"""

import math

from lighttune_gym.channel.episode import CellSeed, ChannelEpisode, Stay
from lighttune_gym.channel.layout import draw_location
from lighttune_gym.channel.snr import SnrLog
from lighttune_gym.channel.streams import Stream, subkey, uniforms
from lighttune_gym.config.scenario import Scenario
from lighttune_gym.config.seeds import FIRST_TUNING_SEED
from lighttune_gym.engine.traffic.sessions import session_ms, session_table

_LINGER_MS = 200.0  # for which a user stays after its last packet has arrived, at the least
_RUN_IN_MS = 120_000.0  # Sessions have been coming for so long before an episode, so that long ones are under way.
_CELL, _KIND, _GAP = range(3)  # draws of a user's stream


def _draw(key: int, index: int) -> float:
    return uniforms(subkey(key, Stream.POPULATION), 1, index).item()


def _stay(scenario: Scenario, first_key: int, number: int, first_slot: int) -> Stay:
    key = subkey(subkey(first_key, Stream.SESSIONS), number)
    busy_ms = session_ms(session_table(), subkey(key, Stream.TRAFFIC))
    gap_ms = -scenario.session_gap_ms * math.log(1 - _draw(key, _GAP))
    end_slot = first_slot + math.ceil((busy_ms + _LINGER_MS + gap_ms) / scenario.slot_ms)
    return Stay(key, first_key, number, first_slot, end_slot)


def _stay_at_start(scenario: Scenario, key: int) -> Stay:
    stay = _stay(scenario, key, 1, -round(_RUN_IN_MS / scenario.slot_ms))
    while stay.end_slot <= 0:
        stay = _stay(scenario, key, stay.number + 1, stay.end_slot)
    return stay


def first_users(
    scenario: Scenario, key: int, n_users: int, n_slots: int, log: SnrLog | None, seed: int | None
) -> list[ChannelEpisode]:
    """Return those at an episode's start; in a network, cell by cell."""
    # The first user has the channel that the same seed gives a single link, and no user's depends on their number.
    keys = [key, *(subkey(subkey(key, Stream.USERS), ue) for ue in range(1, n_users))]
    cells = {user_key: int(_draw(user_key, _CELL) * scenario.n_cells) for user_key in keys if scenario.n_sites}
    cell_seed = CellSeed(key % FIRST_TUNING_SEED if seed is None else seed, n_users)
    users = []
    for ue, user_key in enumerate(sorted(keys, key=cells.__getitem__) if cells else keys):
        has_sessions = scenario.traffic == "sessions" and _draw(user_key, _KIND) >= scenario.download_share
        stay = _stay_at_start(scenario, user_key) if has_sessions else None
        channel_key = stay.key if stay else user_key
        location = draw_location(scenario, subkey(channel_key, Stream.LOCATION), cells[user_key]) if cells else None
        users.append(ChannelEpisode(scenario, channel_key, n_slots, log, seed, ue, location, stay, cell_seed))
    return users


def next_user(leaving: ChannelEpisode) -> ChannelEpisode:
    """Return the one whose session takes the place of another's, in the same cell."""
    scenario = leaving.scenario
    assert leaving.stay
    stay = _stay(scenario, leaving.stay.first_key, leaving.stay.number + 1, leaving.stay.end_slot)
    location = leaving.location and draw_location(scenario, subkey(stay.key, Stream.LOCATION), leaving.location.cell)
    return ChannelEpisode(scenario, stay.key, leaving.n_slots, None, None, leaving.ue, location, stay)
