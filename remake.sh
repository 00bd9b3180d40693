#!/usr/bin/env bash
# Makes every shipped table, weight file and result again, in this order. Each step resumes from results/; a suite that
# was played there by other code is refused, so empty that folder after a change. Needs an editable install with the rl and calibration extras.
set -euo pipefail
cd "$(dirname "$0")"
data=agents/lighttune_agents/data
suites=(paper slot shift field cell network real uplink reliability)

# Runs a command for a file in results/, which then takes a shipped one's place.
ship() {
    lighttune "${@:2}" --out "results/shipped/$(basename "$1")"
    cp "results/shipped/$(basename "$1")" "$1"
}

calibration() {
    python -m tools calibrate --out results/calibration
    cp results/calibration/{information,waterfall}.json lighttune_gym/phy/data/
    cp results/calibration/{points,tails}.jsonl tools/calibration/data/
}

weights() {
    for pair in ue:LinkAdapt slot:LinkAdaptSlot; do
        family=${pair%:*} random=${pair#*:}-Random-v0 narrow=${pair#*:}-TDLA30-v0
        for agent in cqi-tune backprop-tune mlp-se; do
            ship $data/$agent-$family.npz train $agent --env $narrow
        done
        for agent in cqi-tune-broad backprop-tune-broad; do
            ship $data/$agent-$family.npz train $agent --env $random --mixed
        done
        ship $data/cqi-tune-plain-$family.npz train cqi-tune --env $narrow --no-loops
        ship $data/cqi-tune-broad-plain-$family.npz train cqi-tune-broad --env $random --mixed --no-loops
        for agent in dqn recurrent-ppo ppo-mixed; do
            ship $data/$agent-$family.npz train $agent --env $random --bler-ceiling 0.12
        done
        for seed in 0 1 2; do
            ship $data/ppo-$seed-$family.npz train ppo --env $random --seed $seed --bler-ceiling 0.12
        done
        ship $data/ppo-narrow-$family.npz train ppo --env $narrow --bler-ceiling 0.12
    done
    ship $data/lighttune-plus-ue.npz train lighttune-plus --env LinkAdapt-Random-v0 --mixed
    ship $data/lighttune-plus-slot.npz train lighttune-plus --env LinkAdaptSlot-Random-v0 --mixed --steps 4500
    ship $data/ppo-mixed-cell.npz train ppo-mixed --env LinkAdaptCell-FullBuffer-v0 --bler-ceiling 0.12
    ship $data/lolla-slot.npz train lolla --env LinkAdaptSlot-Random-v0
    ship $data/nostradamus-slot.npz train nostradamus --mixed
    ship $data/ppo-siso-slot.npz train ppo --env LinkAdaptSlot-Siso-v0 --bler-ceiling 0.12
    for threshold in 0 2 4; do
        ship $data/cqi-tune-t$threshold-ue.npz train cqi-tune --threshold $threshold
    done
    ship $data/cqi-tune-softplus-ue.npz train cqi-tune --loss softplus
}

tuning() {
    for suite in general "${suites[@]}"; do
        python -m tools.tunings "$suite"
    done
    rm $data/tuned/*.json
    cp results/tuned/*.json $data/tuned/
}

results() {
    for suite in "${suites[@]}"; do
        lighttune bench --suite "$suite" --rerun --out "results/$suite"
        python -m tools.publishing "results/$suite"
    done
    python -m tools.results
}

# NR_LOG is a table of the blocks that NR-Scope has captured on a commercial cell; see docs/network.md.
sessions() {
    python -m tools.session_quantiles "${NR_LOG:?give the path of the log}"
}

# REAL_LOGS is a folder with the logs that tools/real_suite.py names.
real() {
    python -m tools.real_suite "${REAL_LOGS:?give the folder of the logs}"
}

# It plays the last third of each log too, so the agents must be frozen.
scores() {
    python -m tools.real_logs "${REAL_LOGS:?give the folder of the logs}"
}

references() {
    python -m tools.cdl_reference
    python -m tools.references
}

traces() {
    python -P tools/regression/traces.py tests/data/traces.npz
    python -m tools.golden record
    python -m tools.seed_blers
    python -m tools.seed_blers rare
}

pictures() {
    lighttune reproduce --out results/reproduce
    cp results/reproduce/figure-2.png docs/olla-step.png
    python - <<'PYTHON'
import gymnasium as gym
from matplotlib.image import imsave

from lighttune_agents import PerUser, make

env, agent = gym.make("LinkAdaptCell-Xr-v0", episode_ms=1000, render_mode="rgb_array"), PerUser(lambda: make("olla"))
agent.reset(env.unwrapped.link, 0)
(observation, info), has_ended = env.reset(seed=0), False
while not has_ended:
    observation, _, _, has_ended, info = env.step(agent.act(observation, info))
imsave("docs/cell.png", env.render())
PYTHON
    python -m tools.notebook
    python -m tools.primer_figure
    python -m tools.uplink_figure
    python -m tools.network_figure
}

tutorial() {
    mkdir -p results/tutorial
    sed -n '/^```python/,/^```$/{/^```/!p}' docs/tutorial.md >results/tutorial/smooth.py
    grep '^lighttune ' docs/tutorial.md | (cd results/tutorial && bash -e)
    cp results/tutorial/ablation/sweep.png docs/tutorial-sweep.png
    cp results/tutorial/curves/curves.png docs/tutorial-curves.png
}

ablation() {
    python -m tools.ablation
}

for step in ${@:-calibration references weights tuning traces results ablation pictures tutorial}; do
    $step
done
