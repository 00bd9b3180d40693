"""The fields that real logs have called for, each against a plain calculation."""

import numpy as np
import pytest
from helpers import FLAT, SLOT, rollout
from helpers import make as make_env

from lighttune_gym import Simulation, scenario_of

FTP = "LinkAdaptCell-Ftp-v0"
CLEAN = FLAT | {"speed_kmh": 0, "snr_db": 30, "interferers": 0, "tdd_pattern": "D", "n_ues": 1, "mcs_table": 1}
CLEAN |= dict.fromkeys(("grant_miss_rate", "ack_miss_rate", "nack_to_ack_rate"), 0)


def blocks_of(env_id, mcs, n_blocks, **fields):
    simulation = Simulation(*scenario_of(env_id, **fields), logged_blocks=n_blocks)
    simulation.reset(seed=0)
    for _ in range(n_blocks + 1):
        simulation.step([mcs])
    return simulation.blocks()


def test_a_slots_noise_rise_costs_what_that_much_less_snr_would_and_reports_do_not_see_it():
    link = FLAT | {"max_transmissions": 1}
    half_point_db = float(make_env(SLOT, **link).link.half_point_db[10, 0])
    plain = blocks_of(SLOT, 10, 2000, snr_db=half_point_db + 6, **link)
    weaker = blocks_of(SLOT, 10, 2000, snr_db=half_point_db, **link)
    risen = blocks_of(SLOT, 10, 2000, snr_db=half_point_db + 6, slot_noise_rise_db=(0, 0, 6), **link)
    assert risen["ack"].tolist() == np.where(risen["slot"] % 3 == 2, weaker["ack"], plain["ack"]).tolist()
    assert weaker["ack"].mean() == pytest.approx(0.5, abs=0.05) and (risen["cqi"] == plain["cqi"]).all()


def test_a_small_packet_gets_the_least_grant_at_the_lowest_mcs_that_holds_it():
    fields = CLEAN | {"traffic": "periodic", "packet_bytes": 100, "least_grant_prbs": 8}
    sizes_bits = make_env(FTP, **fields).link.cell.block_bits(0)[:, 8]
    blocks = blocks_of(FTP, 27, 10, **fields)
    assert set(blocks["prbs"]) == {8} and set(blocks["mcs"]) == {np.argmax(sizes_bits >= 800)}


def test_a_neighbour_on_the_lowest_prbs_harms_a_narrow_grant_there_and_less_a_wide_one():
    fields = CLEAN | {
        "traffic": "periodic",
        "interferers": 1,
        "inr_db": 30,
        "interferer_load": 1,
        "max_transmissions": 1,
    }
    fields |= {"n_prb": 100, "interferer_band_share": 0.1, "episode_ms": 5000, "rlc_delay_ms": 1000}
    narrow, wide = (blocks_of(FTP, 9, 60, packet_bytes=size, **fields) for size in (100, 1000))
    assert narrow["prbs"].max() <= 10 and narrow["ack"].mean() < 0.3 < 0.9 < wide["ack"].mean()


def test_spread_files_keep_their_mean_size():
    env = make_env(FTP, **CLEAN, file_bytes=500, file_spread=0.8, files_per_s=300, episode_ms=10_000)
    rollout(env, 27)
    delivered_bytes = env.simulation.truth()["delivered_bits"].item() / 8
    assert delivered_bytes == pytest.approx(500 * 3000, rel=0.08)
