"""What lets the predictors hold outside their own simulator: without reports, in sessions and in crowded cells."""

import numpy as np
import pytest
from helpers import SLOT, make, rollout
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import lighttune_agents as agents
from lighttune_agents.classical import track_record
from lighttune_agents.rules import regression
from lighttune_agents.rules.events import from_python
from lighttune_agents.rules.stack import plain_local
from lighttune_benchmarks import evaluate, score_log, simulate_log

PLUS = "lighttune-plus:tuned_for=none"
LIGHTTUNE = "lighttune:tuned_for=none"
CLASSICAL = ["olla", "olla-soft", "olla-deadline", "salad", "thompson", "grid-filter"]


def test_the_online_regression_ends_near_the_batch_one():
    rng = np.random.default_rng(0)
    inputs = np.c_[np.ones(4000), rng.normal(size=(4000, 2))].astype(np.float32)
    nacks = rng.random(4000) < 1 / (1 + np.exp(-inputs @ [-1.5, 1.0, -0.5]))
    belief = plain_local(regression.regression_type(3))
    from_python(regression.forget)(belief, np.ones(3), 1.0)
    for row, nack in zip(inputs, nacks, strict=True):
        from_python(regression.fit)(belief, row, 1 / (1 + np.exp(-float(row @ belief.weights))), float(nack), 1.0, 0.0)
    batch = LogisticRegression(C=1.0, fit_intercept=False).fit(inputs, nacks)
    assert belief.weights == pytest.approx(batch.coef_[0], abs=0.05)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), max_size=60), st.floats(0, 1))
def test_a_tempered_chance_is_never_sure_and_keeps_its_order(heard, predicted):
    track, tempered = plain_local(track_record.TRACK_RECORD), from_python(track_record.tempered)
    for chance, is_nack in heard:
        from_python(track_record.enter)(track, chance, float(is_nack))
    assert 1e-5 < tempered(track, 0.0) <= tempered(track, predicted) <= tempered(track, 1.0) < 1 - 1e-5


@pytest.fixture(scope="module")
def skills():
    """On the log of a shy scheduler, without its reports. One slot in ten fails half the time, whatever is sent."""
    log = simulate_log("olla:bler_target=0.02", SLOT, 3, snr_db=14, n_prb=24, episode_steps=6000).query("attempt == 1")
    is_hit = (np.rint(2 * log.time_ms) % 10 == 3) & (np.random.default_rng(0).random(len(log)) < 0.5)
    log = log.assign(ack=log.ack * ~is_hit).drop(columns=["cqi", "ri", "sinr_db", "true_bler"], errors="ignore")
    named = {name: name for name in CLASSICAL} | {"plus": PLUS, "uncalibrated": f"{PLUS},calibrates=false"}
    named |= {"lighttune": LIGHTTUNE, "frozen": f"{LIGHTTUNE},frozen=true"}
    return score_log(log, named).set_index("agent").skill


def test_no_built_in_predictor_is_far_worse_than_a_running_mean(skills):
    assert skills[[*CLASSICAL, "lighttune"]].min() > -0.1


def test_plus_finds_a_bad_slot_and_tuning_does_lighttune_no_harm(skills):
    # A predictor that knew just the BLERs of the bad slot and of the others would save 37 % of the log loss.
    assert skills.plus > 0.3 > 0.1 > skills.uncalibrated
    assert skills.lighttune > skills.frozen - 0.01


def test_the_predictor_that_is_asked_is_the_one_that_chooses():
    env = make(SLOT, n_prb=24, snr_db=14, slot_noise_rise_db=(6.0, 0, 0, 0, 0), episode_steps=1500)
    agent = agents.make("lighttune-plus", tuned_for="none")
    observation, info = env.reset(seed=0)
    agent.reset(env.link, 0)
    mcs_by_kind = {True: [], False: []}
    for _ in range(1500):
        action = agent.act(observation, info)
        assert agent.bler_of(action) == pytest.approx(agent.predicted_bler, rel=1e-5)
        mcs_by_kind[info["slot"] % 5 == 0].append(env.link.action_mcs[action])
        observation, *_, info = env.step(action)
    assert np.mean(mcs_by_kind[True][-100:]) < np.mean(mcs_by_kind[False][-400:]) - 1


def test_plus_keeps_a_low_ceiling_in_sessions_first_blocks_too():
    fields = {"episode_ms": 5000, "n_ues": 24}
    rows = evaluate(
        PLUS,
        envs="LinkAdaptCell-Sessions-v0",
        fields=fields,
        bler_ceiling=0.03,
        seeds=3,
        first_seed=2_700_000,
        jobs=1,
        only=True,
    )
    rows = rows[rows.agent == PLUS]
    assert rows.expected_bler.mean() < 0.03 and rows.first_blocks_bler.mean() < 0.03


def test_a_user_keeps_its_own_target_in_a_cell_that_it_shares():
    env = make(SLOT, n_prb=24, episode_steps=30)
    bold, shy = (agents.make("lighttune-plus", tuned_for="none", bler_target=target).agent for target in (0.1, 1e-4))
    for agent in bold, shy:
        agent.reset(env.link, 0)
        agent.rows.share_with(bold.rows)
        observation, info = env.reset(seed=0)
        for _ in range(30):
            observation, *_, info = env.step(agent.act(observation, info))
    assert shy.rows.states["price"]["bler_target"] == 1e-4


def test_plus_falls_back_to_the_lowest_format_where_nothing_gets_through():
    env = make(SLOT, snr_db=-20, episode_steps=100)
    assert (rollout(env, agents.make("lighttune-plus"))["action"][50:] == 0).all()


def test_per_user_lets_a_rule_share_its_record():
    env = make("LinkAdaptCell-Sessions-v0", n_ues=6, episode_ms=600)
    played = []
    for agent in agents.make("lighttune"), agents.PerUser(lambda: agents.make("lighttune")):
        (observation, info), has_ended, actions = env.reset(seed=0), False, []
        agent.reset(env.link, 0)
        while not has_ended:
            actions.append(agent.act(observation, info))
            observation, _, _, has_ended, info = env.step(actions[-1])
        played.append(actions)
    assert played[0] == played[1] and len(played[0]) > 20
