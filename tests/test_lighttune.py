"""The forward-forward method, and the agents built on it."""

import numpy as np
import pytest
from helpers import DATA, FLAT, SLOT, UE, make, rollout

import lighttune_agents as agents
from lighttune_agents.lighttune import ForwardForward, OnlineTuner
from lighttune_agents.lighttune.cqi_tune import BLER_CLASSES
from lighttune_agents.lighttune.dense import Optimiser, initial_weights, layer_rows
from lighttune_agents.lighttune.ledger import Ledger
from lighttune_agents.lighttune.rivals import Regressor
from lighttune_benchmarks import evaluate
from lighttune_gym import Reader

FEATURES = np.random.default_rng(0).normal(size=12).astype(np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("loss", ["quadratic", "softplus"])
@pytest.mark.parametrize(("n_layers", "threshold"), [(1, 0.0), (3, 2.5)])
def test_the_closed_form_gradient_equals_autograds(torch, loss, n_layers, threshold):
    model = ForwardForward(12, 4, loss=loss, n_layers=n_layers, threshold=threshold)
    weights, total = torch.tensor(model.weights, requires_grad=True), 0
    for label, sign in (1, 1), (3, -1):
        values = torch.tensor(np.r_[FEATURES, 3 * np.eye(4)[label]], dtype=torch.float32)
        for rows in layer_rows(16, model.weights.shape):
            values = torch.relu(values.detach() @ weights[rows][:-1] + weights[rows][-1])
            excess = values**2 - threshold
            own = (
                (excess**2 - 4 * sign * excess).mean()
                if loss == "quadratic"
                else torch.nn.functional.softplus(-sign * excess.mean())
            )
            total = total + own
    total.backward()
    assert model.gradient(FEATURES, 1, 3) == pytest.approx(weights.grad.numpy(), abs=1e-5)


def test_backpropagation_equals_autograd(torch):
    from lighttune_agents.lighttune.offline import mlp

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


def test_training_does_not_collapse_to_a_constant_as_it_does_at_a_high_threshold(torch):
    from lighttune_agents.lighttune.train import collect

    samples = collect("LinkAdapt-TDLA30-v0", {}, 1, 4000, lambda done, total: None)
    features, blers = samples[:, :-1], samples[:, -1]
    labels, constant = np.rint(9 * blers).astype(int), np.abs(blers - np.median(blers)).mean()
    usual, collapsed = (
        np.abs(
            BLER_CLASSES[
                ForwardForward(12, 10, ordinal=True, **settings)
                .fit(features[:3000], labels[:3000], epochs=15)
                .predict(features[3000:])
            ]
            - blers[3000:]
        ).mean()
        for settings in ({}, {"threshold": 9})
    )
    assert usual < constant / 2 < collapsed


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
def test_the_ledger_gives_each_period_its_own_bler(env_id, period_ms, delay, pattern):
    timing = {"csi_period_ms": period_ms, "csi_delay_slots": delay, "harq_delay_slots": delay, "tdd_pattern": pattern}
    env = make(env_id, **FLAT, **timing, snr_db=10, harq_processes=32, max_transmissions=1)
    reader, settled, period = Reader(env.link), [], -1
    ledger, (observation, info) = Ledger(env.link, reader), env.reset(seed=0)
    while period < 40:
        reader.take(observation, info)
        settled += ledger.settle()
        if reader.has_new_report:
            ledger.begin(period := period + 1)
        observation, *_, info = env.step(env.link.n_actions - 1 if period % 3 == 0 else 0)
    assert len(settled) > 30 and settled == [(period, period % 3 == 0) for period in range(len(settled))]


def test_the_shipped_model_halves_the_constants_error_and_tuning_mends_a_shift():
    home = evaluate("cqi-tune-frozen:dither=true", envs="LinkAdapt-TDLA30-v0", snr_db=6, seeds=2, jobs=1).iloc[1::2]
    assert home.prediction_mae.mean() < home.constant_mae.mean() / 2
    rows = evaluate(
        ["cqi-tune", "cqi-tune-frozen", "backprop-tune", "mlp-se"],
        envs="LinkAdapt-Mismatch-v0",
        snr_db=20,
        seeds=2,
        jobs=1,
    )
    means = rows.groupby("agent")[["prediction_mae", "updates"]].mean()
    assert means.updates["cqi-tune-frozen"] == 0 < means.updates["cqi-tune"] < 60
    for name in "cqi-tune", "backprop-tune", "mlp-se":
        assert means.prediction_mae[name] < 0.7 * means.prediction_mae["cqi-tune-frozen"]


def test_only_ri_cqi_tune_leaves_the_reported_rank():
    env, left = make(UE, snr_db=15, correlation="medium_a", episode_steps=60), []
    for name in "cqi-tune", "ri-cqi-tune":
        run = rollout(env, agents.make(name))
        left.append((env.link.action_rank[run["action"][1:]] != env.link.read(run["observation"], "ri")[:-1]).any())
    assert left == [False, True]
