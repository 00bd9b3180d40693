"""Each agent's defining behaviour."""

import json
import pickle
from dataclasses import replace
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from helpers import DATA, FLAT, SISO, SLOT, UE, WHOLE, first_bler, make, mbps, rollout

import lighttune_agents as agents
from lighttune_agents.plus import choice
from lighttune_agents.protocol import registry
from lighttune_agents.rules.events import from_python
from lighttune_agents.rules.records import LINK
from lighttune_benchmarks import evaluate

ORDINARY = [name for name in agents.names() if not agents.spec_of(name).oracle]


def heard(feedback, action, attempt=1):
    entries = {"harq_feedback": feedback, "harq_action": action, "harq_attempt": attempt * abs(feedback)}
    entries |= {"harq_step": 0, "harq_slot": 0, "harq_mcs": action}
    return {key: np.array([value]) for key, value in entries.items()} | {"slot": 1, "new_report": True}


def step_blers(run):
    first = run["harq_attempt"] == 1
    return [
        np.mean(feedback[is_first] < 0)
        for feedback, is_first in zip(run["harq_feedback"], first, strict=True)
        if is_first.any()
    ]


def started(name, snr_db=12, **parameters):
    """An agent on a flat gNB link, with that link and its steady observation."""
    env, agent = make(**FLAT, snr_db=snr_db, csi_period_ms=0.5), agents.make(name, **parameters)
    agent.reset(env.link, 0)
    observation, info = env.reset(seed=0)
    agent.act(observation, info)
    return agent, env.link, observation


@pytest.mark.parametrize("name", ORDINARY)
@pytest.mark.parametrize(
    "fields",
    [
        {"snr_db": 15, "n_prb": 52, "tdd_pattern": "DDDSU", "csi_period_ms": 5},
        {
            "profile": "CDL-C",
            "n_tx": 8,
            "n_prb": 6,
            "channel_estimation": "wiener",
            "interferers": 1,
            "csi_period_ms": 3,
        }
        | {"tdd_pattern": "DDSU", "special_slot_symbols": 6, "gnb_outer_loop": True, "nack_to_ack_rate": 0.2},
        {"snr_db": -30, "n_prb": 1, "n_tx": 1, "mcs_table": 3, "max_transmissions": 1, "harq_processes": 2},
        {"snr_db": 70, "n_prb": 24, "n_tx": 2, "mcs_table": 4, "codebook_subset": "010000", "csi_period_ms": 0.5},
    ],
)
def test_every_agent_runs_on_odd_links_and_forgets_at_reset(name, fields):
    agent = agents.make(name)
    assert isinstance(agent, agents.Agent)
    for family in {*getattr(agent, "families", ("ue", "slot"))} - {"cell"}:
        short = {"episode_steps": 30} if family == "ue" else {"episode_steps": 150, "gnb_outer_loop": False}
        env = make(UE if family == "ue" else SLOT, **fields | short)
        first, _, again = (rollout(env, agent, seed)["action"] for seed in (0, 1, 0))
        assert np.array_equal(first, again)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("ola", {}, "did you mean 'olla'"),
        ("olla", {"bler_target": 10}, "bler_target must be a share .* 10"),
        ("olla", {"step": 1}, "step"),
        ("olla-tuned", {"step_db": float("nan")}, "step_db must be dB"),
        ("olla-tuned", {"tuned_for": "nothing"}, "tuned_for"),
    ],
)
def test_a_bad_name_or_parameter_is_named(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        agents.make(name, **parameters)


def test_another_package_adds_an_agent_by_entry_point(monkeypatch):
    point = EntryPoint("theirs", "lighttune_agents.classical.fixed:Fixed", "lighttune.agents")
    monkeypatch.setattr(registry, "_plugins", lambda: {"theirs": point})
    assert "theirs" in agents.names() and agents.make("theirs", level=3).level == 3


@pytest.mark.parametrize("env_id", [UE, SLOT])
def test_illa_meets_its_target_with_the_highest_level_on_a_flat_channel(env_id):
    short = {"episode_steps": 20} if env_id == UE else {"episode_steps": 2000, "csi_quantized": False}
    env = make(env_id, **FLAT, snr_db=11, **short)
    run = rollout(env, agents.make("illa"))
    assert first_bler(run) <= 0.1 < first_bler(rollout(env, int(run["action"][-1]) + 1))


@pytest.mark.parametrize("env_id", [UE, SLOT, "LinkAdapt-TDLA10-v0", "LinkAdapt-TDLC200-v0", "LinkAdaptSlot-TDD-v0"])
@pytest.mark.parametrize(("snr_db", "target"), [(5, 0.1), (20, 0.1), (12, 0.03)])
def test_olla_settles_at_its_target_with_a_steady_offset(env_id, snr_db, target):
    env, olla, offsets_db = make(env_id, snr_db=snr_db), agents.make("olla", bler_target=target), []
    act = olla.act
    olla.act = lambda *seen: (offsets_db.append(olla.offset_db), act(*seen))[1]
    run = rollout(env, olla)
    settled = len(offsets_db) // 4
    assert first_bler(run, settled) == pytest.approx(target, abs=0.01)
    assert np.std(offsets_db[settled:]) < 1.3


def test_ollas_nack_share_follows_from_its_offset():
    env, olla = make(SISO, snr_db=10, profile="AWGN"), agents.make("olla", step_db=1)
    nacks = rollout(env, olla)["harq_feedback"][:-1] < 0
    assert nacks.mean() == pytest.approx(0.1 - 0.9 * olla.offset_db / len(nacks))


@pytest.mark.parametrize("env_id", [UE, SLOT])
@pytest.mark.parametrize("snr_db", [-15, 60])
def test_olla_sits_at_the_tables_end_without_winding_up(env_id, snr_db):
    env, olla = make(env_id, **FLAT, snr_db=snr_db, episode_steps=200), agents.make("olla")
    assert set(rollout(env, olla)["action"]) == {0 if snr_db < 0 else env.link.n_actions - 1}
    assert olla.offset_db == 0


def test_the_backoff_control_takes_one_level_less():
    env = make(UE, snr_db=15, episode_steps=1)
    assert rollout(env, agents.make("olla-backoff"))["action"] == rollout(env, agents.make("olla"))["action"] - 1


def test_a_tuned_agent_takes_the_stored_choice_unless_told_otherwise():
    agent = started("olla-tuned", tuned_for=DATA / "tuned-v1.json", step_db=0.7)[0]
    assert (agent.bler_target, agent.step_db) == (0.05, 0.7)


def test_a_stored_tuning_with_a_retired_parameter_still_plays():
    agent = started("lighttune-plus", tuned_for=DATA / "tuned-plus-v1.json")[0]
    assert agent.margin_db == -0.308


def test_the_predictor_beats_the_latest_report_on_siso():
    env = make(SISO, snr_db=10, episode_steps=10_000)
    plain, predictive = (
        mbps(env, rollout(env, agent))
        for agent in (agents.make("olla"), agents.make("olla-predictive", tuned_for="none"))
    )
    assert predictive > 1.05 * plain  # linkgym's is 8.5 % above


@pytest.mark.parametrize(("feedback", "change_db"), [(1, 0.238), (-1, -1.762)])
def test_salads_estimate_moves_as_worked_out_by_hand(feedback, change_db):
    salad, link, observation = started("salad", tuned_for="none", least_scale_db=0.5)
    salad.agent.sinr_db[0] = before_db = link.half_point_db[5, 0] + 1
    salad.act(observation, heard(feedback, 5))
    assert salad.agent.sinr_db[0] - before_db == pytest.approx(change_db, abs=1e-3)


def test_salad_holds_its_target_with_its_authors_defaults():
    run = rollout(make(snr_db=15, n_prb=52, episode_steps=8000), agents.make("salad", tuned_for="none"))
    assert first_bler(run, 2000) == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("name", ["salad", "thompson", "grid-filter"])
def test_ack_driven_agents_find_the_sinr_behind_a_false_report(name):
    env = make(**FLAT, snr_db=15, csi_bias_db=-8, episode_steps=3000)
    actions = rollout(env, agents.make(name, tuned_for="none"))["action"]
    # On a flat link, a loop that holds a BLER climbs until it fails, so it is the top of its range that tells.
    assert abs(np.quantile(actions[1500:], 0.85) - np.flatnonzero(env.link.thresholds_db() < 15)[-1]) <= 1


def test_oai_first_rises_at_the_seventh_window_and_then_once_a_window():
    actions = rollout(make(**FLAT, snr_db=30, episode_steps=2100), agents.make("oai"))["action"]
    assert actions[0] == 9 and (np.flatnonzero(np.diff(actions)) + 1).tolist() == [1400, 1600, 1800, 2000]


def test_srsran_moves_between_the_mcs_of_two_cqis():
    srsran, link, observation = started("srsran", snr_db=11.5)
    assert link.read(observation, "cqi") == 7
    assert [srsran.act(observation, heard(1, 5)) for _ in range(600)][-1] == 12
    srsran.act(observation, heard(-1, 5, attempt=2))
    assert srsran.offset_cqi == pytest.approx(0.6 - 0.099)


@pytest.mark.parametrize("env_id", [UE, SLOT])
def test_best_fixed_equals_a_full_search_and_the_genie_beats_it(env_id):
    fields = {"n_prb": 24, "n_tx": 2, "doppler_hz": 5, "episode_steps": 30 if env_id == UE else 2000}
    rows = (
        evaluate(["best-fixed", "genie"], envs=env_id, snr_db=12, seeds=1, fields=fields, jobs=1, **WHOLE)
        .set_index("agent")
        .throughput_mbps
    )
    env = make(env_id, snr_db=12, **fields)
    env.reset(seed=0)
    all_bits = env.simulation.hindsight().delivered_bits(range(env.link.n_actions))
    assert rows["best-fixed"] == pytest.approx(all_bits.max() / (env.simulation.timing.end_slot * 500))
    assert rows["genie"] > 1.03 * max(rows["best-fixed"], rows["olla"])


@pytest.mark.parametrize("env_id", ["LinkAdapt-Mismatch-v0", "LinkAdaptSlot-Mismatch-v0"])
def test_plus_is_calibrated_and_owes_that_to_acks(env_id):
    env, errors = make(env_id, snr_db=18, episode_steps=6000 if "Slot" in env_id else 150), []
    for learns in True, False:
        # Under a target that binds, ACKs would also move the price of a NACK.
        agent, predicted = agents.make("lighttune-plus", tuned_for="none", learns=learns, bler_target=0.99).agent, []
        act = agent.act
        agent.act = lambda *seen, act=act, agent=agent, predicted=predicted: (
            act(*seen),
            predicted.append(agent.predicted_bler),
        )[0]
        errors.append(abs(np.mean(step_blers(rollout(env, agent))) - np.mean(predicted)))
    assert errors[0] < 0.04 and errors[1] > 0.2


def test_plus_keeps_a_bler_target():
    env = make("LinkAdaptSlot-Interference-v0", snr_db=15, n_prb=52, episode_steps=15_000)
    free, held = (
        first_bler(rollout(env, agents.make("lighttune-plus", bler_target=target)), 3000) for target in (0.5, 0.06)
    )
    assert held < 0.07 < free


def test_plus_keeps_it_in_a_short_episode_where_retransmissions_pay():
    env, agent = make("LinkAdaptSlot-CellEdge-v0", snr_db=5, episode_steps=3000), agents.make("lighttune-plus")
    assert np.mean([first_bler(rollout(env, agent, seed)) for seed in range(3)]) < 0.12


@pytest.mark.parametrize("suite", ["paper", "slot", "shift", "field", "cell", "none"])
def test_a_tuned_agent_aims_below_its_ceiling_and_plus_has_no_hidden_one(suite):
    link = make().link
    for name in "lighttune-plus", "olla-tuned", "salad-tuned":
        assert 0 < agents.make(name, tuned_for=suite).for_link(link).target(link) <= 0.1
    link = replace(link, bler_ceiling=None)
    assert agents.make("lighttune-plus", tuned_for=suite).for_link(link).target(link) == 0


def test_plus_follows_the_acks_between_rare_reports(tmp_path):
    (tmp_path / "drop.csv").write_text("time_ms,snr\n0,22\n300,22\n301,8\n1200,8\n")
    env = make("LinkAdaptSlot-Trace-v0", trace=tmp_path / "drop.csv", n_prb=24, csi_period_ms=1280, episode_steps=2200)
    plus, olla = (mbps(env, rollout(env, agents.make(name))) for name in ("lighttune-plus", "olla"))
    assert plus > 0.99 * olla


def test_the_genie_is_never_below_best_fixed_as_a_ue():
    fields = {"n_prb": 24, "episode_steps": 25}
    rows = evaluate(
        ["best-fixed", "genie"], envs="LinkAdapt-Interference-v0", snr_db=18, seeds=3, fields=fields, jobs=1
    )
    scores = rows.pivot(index="seed", columns="agent", values="throughput_mbps")
    assert (scores.genie >= scores["best-fixed"]).all()


@pytest.mark.parametrize("env_id", [UE, SLOT])
def test_plus_keeps_under_16_kib_for_each_user(env_id):
    rows, sizes = agents.make("lighttune-plus").agent.in_rows(), []
    for n_rows in 1, 2:
        rows.reset(make(env_id).link, np.arange(n_rows))
        sizes.append(len(pickle.dumps((rows.states, rows.context.rows))))
    assert sizes[1] - sizes[0] < 16 * 1024


def test_a_plugin_can_be_a_spec_with_its_own_trainer(monkeypatch, tmp_path):
    from types import SimpleNamespace

    from lighttune_benchmarks.workflows.training import train

    def trainer(training):
        training.out.write_text(f"{training.family} {training.seed}")

    factory = agents.spec_of("fixed").factory
    spec = agents.AgentSpec(factory=factory, families=("slot",), track="bler", trainer=trainer, training_env=SISO)
    monkeypatch.setattr(registry, "_plugins", lambda: {"theirs": SimpleNamespace(load=lambda: spec)})
    train("theirs", None, {}, 3, None, tmp_path / "out", tmp_path)
    assert (tmp_path / "out").read_text() == "slot 3" and agents.make("theirs", level=3).level == 3


def test_the_specs_of_built_in_agents():
    specs = {name: agents.spec_of(name) for name in agents.names()}
    assert [name for name, spec in specs.items() if spec.oracle] == ["genie", "late-genie", "best-fixed"]
    assert specs["salad-tuned"].families == ("slot",)
    assert "step_db" in specs["olla"].search_space and specs["ppo"].trainer and not specs["olla"].trainer


@pytest.mark.parametrize("name", ["cqi-tune", "backprop-tune", "lighttune-plus", "ppo"])
def test_weights_for_other_features_are_refused(name, tmp_path):
    from lighttune_agents.stored.weights import save_weights

    with np.load(next(path for path in agents.make(name).files if path.name.endswith("-ue.npz"))) as file:
        arrays = dict(file)
    save_weights(tmp_path / "other.npz", arrays, **json.loads(arrays.pop("about").item()) | {"features": ["colour"]})
    with pytest.raises(ValueError, match="the feature 'colour' where"):
        agents.make(name, weights=tmp_path / "other.npz").reset(make(UE).link, 0)


@pytest.mark.parametrize("env_id", ["LinkAdaptSlot-TDD-v0", "LinkAdapt-TDD-v0"])
@pytest.mark.parametrize("fields", [{}, {"harq_delay_slots": 90, "harq_processes": 5}, {"tdd_pattern": "UUDSD"}])
def test_plus_still_has_the_forecast_of_each_slot_whose_outcome_arrives(env_id, fields):
    env, agent, starts = (
        make(env_id, n_prb=6, csi_period_ms=5, episode_steps=300, **fields),
        agents.make("lighttune-plus"),
        [],
    )
    observation, info = env.reset(seed=0)
    agent.reset(env.link, 0)
    for _ in range(300):
        for slot in info["harq_slot"][info["harq_attempt"] > 0]:
            assert starts[np.searchsorted(starts, slot, "right") - 1] in agent.past_slots
        starts += [info["slot"]] * (env_id == "LinkAdapt-TDD-v0" or env.link.read(observation, "new_block"))
        observation, *_, info = env.step(agent.act(observation, info))


@pytest.mark.slow
@pytest.mark.parametrize(("version", "env_id", "n_steps"), [("1", UE, 60), ("2", UE, 60), ("2-tail", SLOT, 4000)])
def test_plus_plays_the_weights_of_earlier_releases(version, env_id, n_steps):
    env = make(
        env_id, snr_db=15, episode_steps=n_steps, channel_estimation="fixed"
    )  # the link that they were trained for
    plus = agents.make("lighttune-plus", weights=DATA / f"lighttune-plus-v{version}.npz")
    assert mbps(env, rollout(env, plus)) > mbps(env, rollout(env, agents.make("olla")))


def test_lolla_without_its_policy_is_olla_on_the_measured_sinr():
    env = make("LinkAdaptSlot-UplinkEdge-v0", episode_steps=300)
    plain, without, whole = (
        rollout(env, agents.make(name, tuned_for="none", **settings))["action"]
        for name, settings in (("olla-sinr", {}), ("lolla", {"gain": 0}), ("lolla", {}))
    )
    assert np.array_equal(plain, without) and not np.array_equal(plain, whole)


def test_olla_gives_up_layers_where_the_lowest_mcs_of_the_reported_rank_fails():
    # Reports that are 20 dB too good ask for two layers, on a channel that carries only one.
    env = make(profile="AWGN", n_tx=2, n_rx=2, n_prb=24, snr_db=-6, csi_bias_db=20, episode_steps=6000)
    run, link = rollout(env, agents.make("olla", max_offset_db=40)), env.link
    assert (link.read(run["observation"], "ri") == 2).all()
    assert first_bler(rollout(env, link.action(rank=2, level=0))) > 0.5
    assert first_bler(run, 3000) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(("persistence", "best"), [(0, 0), (1, 1)])
def test_a_ue_is_bolder_where_bad_stretches_last(persistence, best):
    # The bold format needs four attempts half of the time. Block by block it sends 1 / 2.5 blocks a slot,
    # and so 800 bits; in lasting stretches (1 + 1 / 4) / 2, and so 1,250. The safe one always sends 1,000.
    link, outlook = np.zeros(1, LINK)[0], np.zeros(1, choice.OUTLOOK)[0]
    link["n_levels"], link["carried"]["bits"][0, :2], outlook["n_open"] = 2, (1000, 2000), 2
    for name, values in {"bler": (0, 0.5), "delivered": 1, "slots": (1, 2.5), "lasting_rate": (1, 0.625)}.items():
        outlook["chances"][name][0, :2] = values
    best_for_period = from_python(choice.best_for_period)
    assert best_for_period(outlook, link, np.array([1]), np.array([[0, 1]]), float(persistence)) == (1, best)
