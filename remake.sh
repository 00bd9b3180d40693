#!/usr/bin/env bash
# Makes every shipped table, weight file and result again, in this order. Each step resumes from results/; a suite that
# was played there by other code is refused, so empty that folder after a change. Needs an editable install with the rl and calibration extras.
set -euo pipefail
cd "$(dirname "$0")"
data=agents/lighttune_agents/data

calibration() {
    lighttune calibrate --out results/calibration
    cp results/calibration/{information,waterfall}.json lighttune_gym/phy/data/
    cp results/calibration/points.jsonl benchmarks/lighttune_benchmarks/calibration/data/
}

weights() {
    for pair in ue:LinkAdapt slot:LinkAdaptSlot; do
        family=${pair%:*} random=${pair#*:}-Random-v0 narrow=${pair#*:}-TDLA30-v0
        for agent in cqi-tune backprop-tune mlp-se; do
            lighttune train $agent --env $narrow --out $data/$agent-$family.npz
        done
        for agent in cqi-tune-broad backprop-tune-broad; do
            lighttune train $agent --env $random --mixed --out $data/$agent-$family.npz
        done
        for agent in dqn recurrent-ppo; do
            lighttune train $agent --env $random --out $data/$agent-$family.npz
        done
        for seed in 0 1 2; do
            lighttune train ppo --env $random --seed $seed --out $data/ppo-$seed-$family.npz
        done
        lighttune train ppo-mixed --env $random --out $data/ppo-mixed-$family.npz
        lighttune train ppo --env $narrow --out $data/ppo-narrow-$family.npz
        lighttune train lighttune-plus --env $narrow --steps 1000 --out $data/lighttune-plus-narrow-$family.npz
    done
    lighttune train lighttune-plus --env LinkAdapt-Random-v0 --mixed --out $data/lighttune-plus-ue.npz
    lighttune train lighttune-plus --env LinkAdaptSlot-Random-v0 --mixed --steps 2000 --out $data/lighttune-plus-slot.npz
    lighttune train ppo-mixed --env LinkAdaptCell-FullBuffer-v0 --out $data/ppo-mixed-cell.npz
    lighttune train nostradamus --mixed --out $data/nostradamus-slot.npz
    lighttune train ppo --env LinkAdaptSlot-Siso-v0 --out $data/ppo-siso-slot.npz
    for threshold in 0 2 4; do
        lighttune train cqi-tune --threshold $threshold --out $data/cqi-tune-t$threshold-ue.npz
    done
    lighttune train cqi-tune --loss softplus --out $data/cqi-tune-softplus-ue.npz
}

tune_on() {
    for agent in "${@:3}"; do
        lighttune tune --agent "$agent" --suite "$1" --seeds "$2" --out "$data/tuned/$agent-$1.json"
    done
}

tuning() {
    everywhere=(olla olla-predictive thompson lighttune-plus) gnb=(salad srsran)
    narrow=({cqi,ri-cqi,backprop}-tune mlp-se) broad=({cqi,ri-cqi,backprop}-tune-broad)
    modern=(olla-per-rank grid-filter nostradamus)
    tune_on paper 1 "${everywhere[@]}" "${narrow[@]}" "${broad[@]}"
    tune_on slot 1 "${everywhere[@]}" "${gnb[@]}" "${narrow[@]}"
    tune_on shift 2 "${everywhere[@]}" "${gnb[@]}" "${narrow[@]}"
    tune_on field 2 "${everywhere[@]}" "${gnb[@]}" "${broad[@]}" "${modern[@]}"
    tune_on cell 4 "${everywhere[@]}" "${gnb[@]}" "${broad[@]}" "${modern[@]}" olla-deadline
}

results() {
    for suite in paper slot shift field cell; do
        lighttune bench --suite $suite --rerun --out results/$suite
        python -m lighttune_benchmarks.publishing results/$suite
    done
    cp results/field/leaderboard.png docs/leaderboard.png
}

references() {
    python -m lighttune_benchmarks.validation.cdl_reference
}

seals() {
    python -m lighttune_benchmarks.publishing
}

traces() {
    python -P benchmarks/lighttune_benchmarks/regression/traces.py tests/data/traces.npz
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
}

tutorial() {
    mkdir -p results/tutorial
    sed -n '/^```python/,/^```$/{/^```/!p}' docs/tutorial.md >results/tutorial/smooth.py
    grep '^lighttune ' docs/tutorial.md | (cd results/tutorial && bash -e)
    cp results/tutorial/ablation/sweep.png docs/tutorial-sweep.png
    cp results/tutorial/curves/curves.png docs/tutorial-curves.png
}

ablation() {
    for pair in ue:LinkAdapt slot:LinkAdaptSlot; do
        envs=() agents=()
        for scenario in Switch Drive Interference Mismatch HighSpeed LineOfSight TDD Random; do
            envs+=(--env "${pair#*:}-$scenario-v0")
        done
        for change in {learns,all_ranks,counts_harq,weighs_reports}=false refining=0 "weights=$data/lighttune-plus-narrow-${pair%:*}.npz"; do
            agents+=(--agent "lighttune-plus:$change")
        done
        lighttune bench --suite shift --seeds 5 --only --reference lighttune-plus "${envs[@]}" "${agents[@]}" --out "results/ablation-${pair%:*}"
    done
}

for step in ${@:-calibration references weights tuning results ablation pictures tutorial}; do
    $step
done
