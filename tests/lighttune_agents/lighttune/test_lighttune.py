"""The forward-forward method, and the agents built on it."""

import shutil
import subprocess

import numpy as np
import pytest
from helpers import DATA, FLAT, SLOT, UE, WHOLE, lighttune, make, mbps, rollout
from scipy.stats import norm

import lighttune_agents as agents
from lighttune_agents.export import export_agent, export_classifier
from lighttune_agents.forward_forward.dense import Optimiser, initial_weights
from lighttune_agents.lighttune import CollapseWarning, CqiTune, ForwardForward, OnlineTuner
from lighttune_agents.lighttune.rivals import Regressor
from lighttune_benchmarks import evaluate

FEATURES = np.random.default_rng(0).normal(size=12).astype(np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("loss", ["quadratic", "softplus"])
@pytest.mark.parametrize(("widths", "threshold"), [((32,), 0.0), ((20, 33, 7), 2.5)])
def test_the_closed_form_gradient_equals_autograds(torch, loss, widths, threshold):
    from lighttune_agents.lighttune import TorchForwardForward

    model = ForwardForward(12, 4, loss=loss, width=widths, threshold=threshold)
    module, total = TorchForwardForward(model), 0
    assert module.goodness(torch.tensor(FEATURES)).detach().numpy() == pytest.approx(model.goodness(FEATURES), rel=1e-4)
    for label, sign in (1, 1), (3, -1):
        for values in module(torch.tensor(FEATURES), torch.tensor(label)):
            excess = values**2 - threshold
            by_hand = (
                (excess**2 - 4 * sign * excess).mean()
                if loss == "quadratic"
                else torch.nn.functional.softplus(-sign * excess.mean())
            )
            total = total + by_hand
    total.backward()
    expected = model.weights - model.gradient(FEATURES, 1, 3)
    torch.optim.SGD(module.parameters(), 1).step()
    assert module.copy_to(model).weights == pytest.approx(expected, abs=1e-5)


def test_backpropagation_equals_autograd(torch):
    from lighttune_agents.forward_forward.offline import mlp

    regressor = Regressor(initial_weights(12, 32, 3, 0))
    weights = torch.tensor(regressor.weights, requires_grad=True)
    torch.nn.functional.binary_cross_entropy_with_logits(
        mlp(weights, torch.tensor(FEATURES), 1), torch.tensor([0.9])
    ).backward()
    assert regressor.gradient(FEATURES, 0.9) == pytest.approx(weights.grad.numpy(), abs=1e-6)


@pytest.mark.parametrize("rule", ["sgd", "adam", "one-step"])
def test_the_rules_equal_torchs_optimisers(torch, rule):
    weights, ours, theirs = np.zeros(50, np.float32), Optimiser(50, rule, 0.01), None
    expected = torch.zeros(50, requires_grad=True)
    for gradient in np.random.default_rng(0).normal(size=(5, 50)).astype(np.float32):
        if theirs is None or rule == "one-step":
            theirs = (torch.optim.SGD if rule == "sgd" else torch.optim.Adam)([expected], 0.01)
        expected.grad = torch.tensor(gradient)
        theirs.step()
        ours.step(weights, gradient)
    assert weights == pytest.approx(expected.detach().numpy(), abs=1e-6)


def test_an_update_comes_only_when_the_error_reaches_delta():
    model = ForwardForward(12, 4, ordinal=True)
    tuner, before = OnlineTuner(model, delta=0.3, class_values=[0, 0.4, 0.7, 1]), model.weights.copy()
    assert not tuner.observe(FEATURES, 1, 0.69) and np.array_equal(model.weights, before)
    assert tuner.observe(FEATURES, 1, 0.7) and not np.array_equal(model.weights, before) and tuner.updates == 1


@pytest.mark.parametrize("negatives", ["uniform", "hard"])
def test_negatives_are_any_wrong_class_or_the_best_wrong_one(negatives):
    model, drawn = ForwardForward(12, 5), set()
    model.gradient = lambda features, positive, negative: drawn.add(negative) or 0 * model.weights
    tuner, order = OnlineTuner(model, negatives=negatives), model.goodness(FEATURES).argsort()
    for _ in range(100):
        tuner.observe(FEATURES, order[0], order[-1])
    assert drawn == {*order[:-1]} if negatives == "uniform" else drawn == {order[-2]}


def quantiles(n_classes, seed=0, shift=0.0):
    features = np.random.default_rng(seed).normal(size=(3000, 4))
    return features, (n_classes * norm.cdf(features @ [0.6, -0.8, 0, 0] + shift)).astype(int)


@pytest.mark.parametrize("loss", ["quadratic", "softplus"])
@pytest.mark.parametrize(("n_classes", "accuracy"), [(2, 0.95), (3, 0.93), (10, 0.8)])
def test_ordered_classes_are_learnt_with_honest_chances(loss, n_classes, accuracy):
    model = ForwardForward(4, n_classes, ordinal=True, loss=loss).fit(*quantiles(n_classes))
    features, labels = quantiles(n_classes, seed=1)
    predicted, chances = model.predict(features), model.predict_proba(features)
    assert np.mean(predicted == labels) > accuracy and set(predicted) == set(range(n_classes))
    assert chances.max(axis=1).mean() == pytest.approx(np.mean(predicted == labels), abs=0.04)
    assert chances.min() >= 0 and chances.sum(axis=1) == pytest.approx(1)


def test_tuning_follows_ordered_classes_whose_boundaries_move():
    model = ForwardForward(4, 3, ordinal=True).fit(*quantiles(3))
    (features, labels), tuner = quantiles(3, seed=1, shift=0.5), OnlineTuner(model, learning_rate=0.001)
    frozen = np.mean(model.predict(features) == labels)
    right = [
        not tuner.observe(sample, model.predict(sample), label) for sample, label in zip(features, labels, strict=True)
    ]
    assert frozen < 0.7 and np.mean(right[1500:]) > frozen + 0.15


@pytest.mark.parametrize("threshold", [1, 3])
def test_the_quadratic_loss_learns_ten_digits(threshold):
    images, labels = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    model = ForwardForward(64, 10, threshold=threshold).fit(images[::2] / 16 - 0.3, labels[::2])
    assert np.mean(model.predict(images[1::2] / 16 - 0.3) == labels[1::2]) > 0.9  # A linear model has 95 %.


def test_a_collapsed_model_warns():
    with pytest.warns(CollapseWarning, match="a lower threshold"):
        ForwardForward(4, 3, threshold=9).fit(np.zeros((300, 4)), np.arange(300) % 3, epochs=2)


@pytest.mark.parametrize("settings", [{"width": []}, {"width": [8, 0]}, {"width": 2.5}])
def test_a_wrong_setting_is_named(settings):
    with pytest.raises(ValueError, match=r"n_layers|width"):
        ForwardForward(4, 3, **settings)


def test_it_is_a_scikit_learn_classifier():
    pytest.importorskip("sklearn")
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.utils.estimator_checks import check_estimator

    from lighttune_agents.lighttune import ForwardForwardClassifier

    check_estimator(ForwardForwardClassifier(epochs=10))
    features, labels = quantiles(3)
    names = np.array(["a", "b", "c"])[labels]
    pipeline = make_pipeline(StandardScaler(), ForwardForwardClassifier((24, 8), ordinal=True, random_state=0))
    assert cross_val_score(pipeline, 50 + 9 * features, names, cv=2).min() > 0.9
    online = ForwardForwardClassifier(random_state=0).partial_fit(features, features[:, 0] > 0, classes=[False, True])
    assert online.score(features, features[:, 0] > 0) > 0.9


@pytest.mark.slow
def test_a_subclass_trains_and_plays_with_its_own_feature_and_trigger(tmp_path):
    class Mine(CqiTune):
        feature_names = (*CqiTune.feature_names, "snr")

        def features(self, actions, lift_db):
            snr = np.full(len(actions), self.link.read(self.observation, "snr_db") / 20)
            return np.c_[super().features(actions, lift_db), snr]

        def triggers(self, predicted, bler):
            return True

    Mine.train(tmp_path / "mine.npz", n_samples=1500)
    env, mine = make(UE, snr_db=10, episode_steps=40), Mine(weights=tmp_path / "mine.npz")
    assert mbps(env, rollout(env, mine)) > 0.9 * mbps(env, rollout(env, agents.make("olla"))) and mine.updates == 39
    with pytest.raises(ValueError, match="feature 'snr'"):
        rollout(env, CqiTune(weights=tmp_path / "mine.npz"))


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_agents_weights_of_earlier_releases_still_play(version):
    env = make(UE, snr_db=15, episode_steps=60, channel_estimation="fixed")  # the link that they were trained for
    old, olla = (
        mbps(env, rollout(env, agent))
        for agent in (agents.make("cqi-tune", weights=DATA / f"cqi-tune-v{version}.npz"), agents.make("olla"))
    )
    assert old > 0.97 * olla


def test_weights_of_format_2_open_whole(tmp_path):
    model = ForwardForward.load(DATA / "forward-forward-v2.npz")
    model.save(tmp_path / "again.npz")
    for loaded in model, ForwardForward.load(tmp_path / "again.npz"):
        assert (loaded.widths.tolist(), loaded.ordinal, loaded.calibration.tolist()) == ([4, 2], True, [2, -1, 1])
        assert np.array_equal(loaded.weights, np.arange(44).reshape(11, 4))


def test_weights_of_format_1_open_whole(tmp_path):
    model = ForwardForward.load(DATA / "forward-forward-v1.npz")
    assert (model.n_features, model.n_classes, model.loss, model.threshold) == (3, 2, "softplus", 2)
    assert np.array_equal(model.weights, np.arange(24).reshape(6, 4))
    model.save(tmp_path / "again.npz")
    assert np.array_equal(ForwardForward.load(tmp_path / "again.npz").weights, model.weights)


def test_foreign_weights_are_refused_and_never_unpickled(tmp_path):
    np.savez(tmp_path / "pickled.npz", about=np.array([{}]))
    (tmp_path / "text.npz").write_text("hello")
    for path in tmp_path / "pickled.npz", tmp_path / "text.npz", agents.make("ppo").files[0]:
        with pytest.raises(ValueError, match="weights"):
            ForwardForward.load(path)


@pytest.mark.parametrize("pattern", ["D", "DDDSU"])
@pytest.mark.parametrize(
    ("env_id", "period_ms", "delay"), [(UE, 80, 8), (UE, 10, 8), (UE, 5, 30), (SLOT, 10, 8), (SLOT, 2.5, 12)]
)
def test_each_period_is_learned_from_with_its_own_bler(env_id, period_ms, delay, pattern):
    timing = {"csi_period_ms": period_ms, "csi_delay_slots": delay, "harq_delay_slots": delay, "tdd_pattern": pattern}
    env = make(env_id, **FLAT, **timing, snr_db=10, harq_processes=32, max_transmissions=1)
    agent, settled, period = CqiTune(), [], -1
    agent.triggers = lambda predicted, bler: settled.append(bler)
    observation, info = env.reset(seed=0)
    agent.reset(env.link, 0)
    while period < 40:
        period += info["new_report"]
        action = env.link.n_actions - 1 if period % 3 == 0 else 0
        agent.follow(observation, info, action)
        observation, *_, info = env.step(action)
    assert len(settled) > 30 and settled == [period % 3 == 0 for period in range(len(settled))]


def test_predictors_can_be_scored_on_the_same_actions_and_tuning_mends_a_shift():
    pairs = ["cqi-tune:dither=true", "backprop-tune:dither=true", "cqi-tune", "cqi-tune:scores_frozen=true"]
    rows = evaluate(
        {spec: spec + ("," if ":" in spec else ":") + "tuned_for=none,rule=adam" for spec in pairs},
        envs="LinkAdapt-Mismatch-v0",
        snr_db=20,
        seeds=2,
        jobs=1,
    )
    dithered, backprop, tuned, frozen = (rows[rows.agent == name].mean(numeric_only=True) for name in pairs)
    assert dithered.throughput_mbps == backprop.throughput_mbps and tuned.throughput_mbps == frozen.throughput_mbps
    assert dithered.prediction_mae < dithered.constant_mae / 2 and tuned.prediction_mae < frozen.prediction_mae
    assert 0 < tuned.updates < 60


def test_the_shipped_model_halves_the_constants_error_and_every_tuner_mends_a_shift():
    home = evaluate("cqi-tune-frozen:dither=true", envs="LinkAdapt-TDLA30-v0", snr_db=6, seeds=2, jobs=1)
    assert home.prediction_mae.mean() < home.constant_mae.mean() / 2
    learning = {  # The shipped tunings seek throughput, for which they may all but switch the learning off.
        "cqi-tune": "caution=0.7,delta=0.05,rule=adam,learning_rate=0.003",
        "backprop-tune": "caution=0.7,probe_bler=0.02,delta=0.05,rule=one-step,learning_rate=0.01",
        "mlp-se": "probe_bler=0.02,ignored_bler=0.3",
    }
    specs = {name: f"{name}:tuned_for=none,{settings}" for name, settings in learning.items()}
    frozen = {f"frozen {name}": f"{spec},frozen=true" for name, spec in specs.items()}
    frozen["frozen mlp-se"] = f"{specs['mlp-se']},correction_weight=0"
    whole = {"fields": {"episode_steps": 100}, "bler_ceiling": None}  # A warm-up or a ceiling's loop would mend it too.
    rows = evaluate(specs | frozen, envs="LinkAdapt-Mismatch-v0", snr_db=20, seeds=2, **whole, **WHOLE)
    means = rows.groupby("agent")[["prediction_mae", "updates"]].mean()
    assert means.updates["frozen cqi-tune"] == 0
    assert (means.prediction_mae[[*specs]].to_numpy() < 0.7 * means.prediction_mae[[*frozen]].to_numpy()).all()


@pytest.mark.parametrize("name", ["cqi-tune", "ri-cqi-tune-broad", "backprop-tune"])
def test_it_climbs_out_of_pessimistic_reports(name):
    env = make(UE, snr_db=20, csi_bias_db=-3, episode_steps=150, channel_estimation="fixed")
    assert mbps(env, rollout(env, agents.make(name))) > 0.97 * mbps(env, rollout(env, agents.make("olla")))


def test_mlp_se_weighs_every_rank_and_level():
    agent, asked = agents.make("mlp-se", tuned_for="none").agent, []
    features = agent.features
    agent.features = lambda actions, lift_db: asked.append(sorted(actions)) or features(actions, lift_db)
    rollout(make(UE, snr_db=0, episode_steps=3), agent)
    assert asked[0] == list(range(60))


def test_the_per_block_olla_moves_by_the_sum_of_a_periods_steps():
    env, agent = make(UE, snr_db=15, episode_steps=20), agents.make("olla-per-block", step_db=0.01)
    run = rollout(env, agent)
    acks, nacks = (env.link.read(run["observation"][:-1], name).sum() for name in ("acks", "nacks"))
    assert nacks and agent.offset_db == pytest.approx(0.01 * (acks / 9 - nacks))


def replayed_in_c(folder):
    """Compile an export with warnings as errors; return its test's status and words."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    flags = "-std=c99 -O2 -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wdouble-promotion -Wvla -Werror"
    subprocess.run(
        ["cc", *flags.split(), "lighttune.c", "lighttune_test.c", "-lm", "-o", "replay"], cwd=folder, check=True
    )
    done = subprocess.run([folder / "replay"], capture_output=True, text=True)
    return done.returncode, done.stdout.split()


@pytest.mark.parametrize(
    ("name", "parameters", "fields"),
    [
        ("cqi-tune", {"follows": False, "rule": "one-step", "learning_rate": 0.003, "delta": 0.1}, {}),
        ("ri-cqi-tune", {}, {"switches": 1}),
        ("ri-cqi-tune", {"rule": "adam", "negatives": "hard"}, {"csi_period_ms": 5, "tdd_pattern": "DDDSU", "n_rx": 2}),
        ("cqi-tune-broad", {"rule": "one-step"}, {"max_transmissions": 1, "csi_period_ms": 10}),
    ],
)
def test_the_exported_agent_decides_as_python_does(tmp_path, name, parameters, fields):
    env = make("LinkAdapt-Random-v0", episode_steps=250, n_prb=52, **fields)
    export_agent(agents.make(name, **parameters), env, tmp_path, 4)
    status, words = replayed_in_c(tmp_path)
    assert status == 0 and words[2] == "1000" and int(words[words.index("bytes") - 1]) < 16 * 1024
    source = (tmp_path / "lighttune.c").read_text()
    assert "alloc(" not in source
    if "follows" in parameters:  # The replay can fail, where bad weights are not set aside.
        (tmp_path / "lighttune.c").write_text(source.replace("= (float)rate;", "= -30 * (float)rate;"))
        assert replayed_in_c(tmp_path)[0] == 1


@pytest.mark.parametrize("settings", [None, {"width": 9, "n_layers": 1}, {"width": (8, 16, 4), "loss": "softplus"}])
def test_any_classifier_can_be_exported(tmp_path, settings):
    model = (
        ForwardForward(4, 3, **settings).fit(*quantiles(3), epochs=3)
        if settings
        else ForwardForward.load(DATA / "cqi-tune-v1.npz")
    )
    export_classifier(model, tmp_path)
    assert replayed_in_c(tmp_path)[0] == 0


def test_the_export_command_writes_three_files_or_says_why_not(tmp_path):
    lighttune("export", "ri-cqi-tune", "--episodes", 1, "--set", "episode_steps=20", "--out", "c", cwd=tmp_path)
    assert {path.name for path in tmp_path.glob("c/*.[ch]")} == {"lighttune.h", "lighttune.c", "lighttune_test.c"}
    for name, env_id in ("olla", UE), ("genie", SLOT), ("ppo", SLOT):
        with pytest.raises(ValueError, match="must be"):
            export_agent(agents.make(name), make(env_id), tmp_path, 1)


def test_only_ri_cqi_tune_leaves_the_reported_rank():
    env, left = make(UE, snr_db=15, correlation="medium_a", episode_steps=60, channel_estimation="fixed"), []
    for name in "cqi-tune", "ri-cqi-tune":
        run = rollout(env, agents.make(name, tuned_for="none"))
        left.append((env.link.action_rank[run["action"][1:]] != env.link.read(run["observation"], "ri")[:-1]).any())
    assert left == [False, True]


@pytest.mark.parametrize(
    ("env_id", "parameters"),
    [
        ("LinkAdapt-Switch-v0", {}),
        ("LinkAdaptSlot-CellEdge-v0", {"rule": "adam", "negatives": "hard"}),
        ("LinkAdaptSlot-Factory-v0", {"rule": "one-step", "loops": False}),
    ],
)
def test_a_subclass_in_python_acts_and_updates_as_the_kernel_does(env_id, parameters):
    env = make(env_id, n_prb=24, episode_steps=1500 if "Slot" in env_id else 100)

    class InPython(CqiTune):
        def features(self, actions, lift_db):
            return super().features(actions, lift_db)

        def triggers(self, predicted, bler):
            return super().triggers(predicted, bler)

    compiled, subclass = CqiTune(rank_span=1, **parameters), InPython(rank_span=1, **parameters)
    assert np.array_equal(rollout(env, compiled)["action"], rollout(env, subclass)["action"])
    assert subclass.rows.by_row and compiled.updates == subclass.updates > 5


def test_frozen_and_without_loops_it_is_deaf_to_acks():
    def actions(sign, **parameters):
        env, agent = make(SLOT, n_prb=24, snr_db=15, episode_steps=600), agents.make("cqi-tune", **parameters)
        (observation, info), chosen = env.reset(seed=0), []
        agent.reset(env.link, 0)
        for _ in range(600):
            chosen.append(agent.act(observation, info | {"harq_feedback": sign * np.abs(info["harq_feedback"])}))
            observation, *_, info = env.step(5)
        return chosen

    assert actions(1, frozen=True, loops=False) == actions(-1, frozen=True, loops=False)
    assert actions(1, frozen=True) != actions(-1, frozen=True) and actions(1, loops=False) != actions(-1, loops=False)


@pytest.mark.parametrize("task", ["classes", "regression"])
def test_a_head_mends_a_shift_without_a_backward_pass_and_leaves_the_body_as_it_was(task, monkeypatch):
    torch = pytest.importorskip("torch")
    from lighttune_agents.lighttune import ForwardForwardHead

    torch.manual_seed(0)
    monkeypatch.setattr(torch.autograd, "backward", None)
    body = torch.nn.Sequential(torch.nn.Linear(3, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout())
    before, inputs = {name: tensor.clone() for name, tensor in body.state_dict().items()}, torch.randn(3000, 3)

    def truth(shift):
        value = np.tanh((inputs[:, 0] + shift * inputs[:, 1]).numpy() / 2)
        return value if task == "regression" else np.where(value > 0, "high", "low")

    def error(shift):
        predicted = head.predict(inputs)
        return np.mean(np.abs(predicted - truth(shift)) if task == "regression" else predicted != truth(shift))

    head = ForwardForwardHead(body, task).fit(inputs, truth(0))
    trained, frozen = error(0), error(1)
    head.observe(inputs, truth(1))
    assert trained < 0.12 and error(1) < frozen / 2 and 0 < head.updates < 1500
    assert body.training and all(torch.equal(tensor, before[name]) for name, tensor in body.state_dict().items())
    with pytest.raises(ValueError, match="3000 finite values"):
        head.observe(inputs, truth(1)[:5])
