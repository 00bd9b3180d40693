"""Learns from a data set alone, and is ranked beside its teacher. Needs the offline extra."""

import gymnasium as gym
import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lighttune_benchmarks import collect, evaluate

ENV_ID, TEACHER = "LinkAdapt-TDLB50-v0", "olla-tuned"


def features(link, observations, actions):
    """Return how far the latest and the mean SINR of each action's rank lie above its threshold, and the action."""
    rows = np.arange(len(actions))
    ranks = link.action_rank[actions]
    needed_db = link.thresholds_db(bler=0.1)[actions]
    margins_db = [link.read(observations, name)[rows, ranks - 1] - needed_db for name in ("sinr_db", "average_sinr_db")]
    return np.column_stack([*np.clip(margins_db, -6, 6), ranks, needed_db])


class Student:
    """Sends what promises the most, by a model of the chance that a first transmission is decoded."""

    families = ("ue",)

    def __init__(self, model):
        self.model = model

    def reset(self, link, seed):
        self.link, self.actions = link, np.arange(link.n_actions)

    def act(self, observation, info):
        observations = np.tile(observation, (len(self.actions), 1))
        bler = self.model.predict_proba(features(self.link, observations, self.actions))[:, 0]
        # A failed block costs a second slot; one that is far out of reach is lost, which the data seldom shows.
        return int(np.argmax(self.link.block_bits * (1 - bler**3) / (1 + bler)))


data = collect(TEACHER, ENV_ID, episodes=60, out="results/teacher", explore=0.4, fields={"episode_steps": 50})
link = gym.make(ENV_ID).unwrapped.link
rng = np.random.default_rng(0)
inputs = []
was_decoded = []
for episode in data:
    # These count the outcomes of the blocks that each step's action began, however late they were heard.
    acks, nacks = (episode.infos[name][:-1] for name in ("first_acks", "first_nacks"))
    steps = np.flatnonzero(acks + nacks).repeat(8)
    inputs.append(features(link, episode.observations[steps], episode.actions[steps]))
    was_decoded.append(rng.random(len(steps)) < acks[steps] / (acks + nacks)[steps])
model = make_pipeline(StandardScaler(), MLPClassifier((32,), learning_rate_init=0.01, random_state=0))
model.fit(np.concatenate(inputs), np.concatenate(was_decoded))

table = evaluate(Student(model), envs=ENV_ID, reference=TEACHER, summary=True)
print(table[["rank", "throughput_mbps", "gain", "gain_low", "gain_high", "first_bler"]])
