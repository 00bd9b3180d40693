"""The subcommands. Each imports what it needs, so that help is quick."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from lighttune_benchmarks.cli import log_commands
from lighttune_benchmarks.cli.options import (
    AGENT_HELP,
    RESULTS,
    Assignments,
    Ceiling,
    Cluster,
    Columns,
    Envs,
    Jobs,
    Quick,
    Reference,
    Snrs,
    SuiteName,
    TimeUnit,
    Where,
    fields_of,
    typed_command,
    with_log_options,
)
from lighttune_benchmarks.common.console import console

if TYPE_CHECKING:
    from lighttune_agents.stored.writing import Folder
    from lighttune_benchmarks.results.store import Run

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
_MAINTAINERS: dict[str, Any] = {"hidden": True, "add_help_option": False}
_MAINTAINERS["context_settings"] = {"allow_extra_args": True, "ignore_unknown_options": True}


def _report(run: "Run", folder: "Folder") -> None:
    from lighttune_benchmarks.api import failure_messages
    from lighttune_benchmarks.reports.folder import print_leaderboard, write_reports

    print_leaderboard(run, write_reports(run, folder))
    console.print(f"{folder.path} has report.html with every agent, episodes.csv, and tables and figures in paper/")
    if messages := failure_messages(run):
        console.print(*messages, "The tracebacks are in episodes.csv and report.html.", sep="\n")
        raise typer.Exit(1)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"lighttune-gym {version('lighttune-gym')}")
        raise typer.Exit


@app.callback()
def common(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """The benchmark for 5G NR link adaptation."""


@app.command()
def bench(
    suite: SuiteName = None,
    env: Envs = None,
    agent: Annotated[
        list[str] | None,
        Option(help=f"{AGENT_HELP} LABEL= before it names its row. Joins the suite's agents. Repeatable."),
    ] = None,
    snr: Snrs = None,
    seeds: Annotated[int | None, Option(help="How many; by default the suite's, or what the ceiling needs.")] = None,
    first_seed: Annotated[
        int | None, Option(help="Test seeds count from 4000000, and tuning seeds from 2000000.")
    ] = None,
    fresh_seeds: Annotated[bool, Option("--fresh-seeds", help="Seeds that no one has played or can guess.")] = False,
    fields: Assignments = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B,C", help="Values of a scenario field, or of AGENT.parameter. Repeatable; all are crossed."
        ),
    ] = None,
    warm_up_ms: Annotated[float | None, Option(help="Each episode's start, which is played and not scored.")] = None,
    record: Annotated[bool, Option("--record", help="Keep curves over time.")] = False,
    reference: Reference = None,
    bler_ceiling: Ceiling = None,
    frontier: Annotated[
        bool, Option("--frontier", help="Play at several ceilings, for the gain at equal BLER.")
    ] = False,
    only: Annotated[bool, Option("--only", help="Leave out the suite's agents, except the reference.")] = False,
    rerun: Annotated[
        bool, Option("--rerun", help="Play the suite's agents instead of using published results.")
    ] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    timeout: Annotated[float, Option(help="Seconds after which a step counts as hung.")] = 30.0,
    out: Annotated[Path | None, Option(help="The run's folder; by default one under results/.")] = None,
) -> None:
    """Compare agents on paired episodes. The same command resumes."""
    from lighttune_benchmarks.common.options import parse_assignments, parse_values
    from lighttune_benchmarks.planning.request import Request
    from lighttune_benchmarks.suites.suite import chosen_first_seed
    from lighttune_benchmarks.workers.pool import Workers

    request = Request(
        agents=[(None, text) for text in agent or ()],
        suite=suite,
        envs=env or (),
        snr_db=snr or (),
        seeds=seeds,
        first_seed=chosen_first_seed(first_seed, fresh_seeds),
        fields=with_log_options(fields, column, where, time_unit),
        sweep={name: parse_values(text) for name, text in parse_assignments(sweep or []).items()},
        bler_ceiling=bler_ceiling,
        warm_up_ms=warm_up_ms,
        reference=reference,
        only=only,
        rerun=rerun,
        record=record,
        frontier=frontier,
    )
    with Workers(jobs, cluster, timeout) as workers:
        plan = request.plan(workers, typed_command())
        with plan.open(out) as store:
            _report(plan.complete(store), store.folder)


@app.command()
def leaderboard(
    runs: Annotated[list[str], Argument(help="Runs' folders, or a suite's name for its published results.")],
    reference: Reference = None,
    bler_ceiling: Ceiling = None,
    out: Annotated[Path | None, Option(help="A folder for the merged run; by default one under results/.")] = None,
) -> None:
    """Merge runs of different agents into one leaderboard, or judge one by another ceiling."""
    from lighttune_benchmarks.common.digests import digest
    from lighttune_benchmarks.results.merge import merge_runs
    from lighttune_benchmarks.results.published import run_named
    from lighttune_benchmarks.results.store import BEST_CLASSICAL, open_store, records
    from lighttune_gym.config.ceiling import checked_ceiling

    about, rows = merge_runs({name: run_named(name) for name in runs})
    if reference not in (None, BEST_CLASSICAL, *about["agents"]):
        raise ValueError(f"reference must be one of {', '.join(about['agents'])}, got {reference!r}")
    folder = out or RESULTS / f"merged-{digest(about | {'made': None})[:8]}"
    about["made"] = {"named": []} | about.get("made", {}) | {"command": typed_command()}
    about |= {} if bler_ceiling is None else {"judged_by": {"bler_ceiling": checked_ceiling(bler_ceiling)}}
    with open_store(folder, about | {"reference": reference or about["reference"]}) as store:
        store.forget_objects()
        store.add(records(rows))
        _report(store.read(), store.folder)


for of_a_log in log_commands.score, log_commands.fit, log_commands.advise:
    app.command()(of_a_log)


@app.command("list")
def list_all() -> None:
    """Show the envs, agents and suites."""
    from lighttune_agents import presets, spec_of, summary_of
    from lighttune_benchmarks.common.console import print_table
    from lighttune_benchmarks.suites.suite import load_suite, suite_names
    from lighttune_gym import ENV_IDS

    ids = {key: env_id for env_id, key in ENV_IDS.items()}
    scenarios = dict.fromkeys(preset for family, preset in ids if family != "cell")
    envs = [[ids.get((family, preset), "") for family in ("ue", "slot")] for preset in scenarios]
    print_table("Environments", [["The agent is the UE", "The agent is the gNB"], *envs], (0, 1))
    print_table("Cells", [["The gNB serves many users"], *([ids[key]] for key in ids if key[0] == "cell")])
    agents = [
        [name, summary_of(name) or spec_of(name).summary, ", ".join(preset_names)]
        for name, preset_names in presets().items()
    ]
    print_table("Agents", [["Name", "", "Presets"], *agents], (0, 1, 2))
    print_table("Suites", [["Name", ""], *([name, load_suite(name).description] for name in suite_names())], (0, 1))


@app.command()
def train(
    agent: Annotated[
        str, Argument(help="ppo, dqn, recurrent-ppo, cqi-tune, backprop-tune, mlp-se, nostradamus or lighttune-plus.")
    ] = "cqi-tune",
    env: Annotated[
        str | None, Option(help="By default LinkAdapt-Random-v0; for LightTune and its rivals, TDLA30.")
    ] = None,
    fields: Assignments = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    seed: Annotated[int, Option(help="The training's number.")] = 0,
    steps: Annotated[
        int | None, Option(help="Env steps for RL, samples for LightTune, episodes for lighttune-plus.")
    ] = None,
    threshold: Annotated[float | None, Option(help="LightTune's T; 1 by default.")] = None,
    mixed: Annotated[bool, Option("--mixed", help="Draw each episode's link from the whole range.")] = False,
    loss: Annotated[str | None, Option(help="LightTune's: quadratic, the default, or softplus.")] = None,
    loops: Annotated[bool, Option(help="Whether LightTune's features hold our correction from past ACKs.")] = True,
    bler_ceiling: Annotated[
        str | None, Option(metavar="SHARE", help="RL agents learn to keep this BLER, by a Lagrange multiplier.")
    ] = None,
    checkpoints: Annotated[
        int, Option(help="Also keep the weights at so many equal shares of the steps, for learning-curve.")
    ] = 0,
    out: Annotated[Path | None, Option(help="The .npz file to write; by default results/AGENT.npz.")] = None,
) -> None:
    """Train an agent and write its weights as plain arrays. The same command resumes."""
    from lighttune_benchmarks.workflows.training import checkpoints_beside, train
    from lighttune_gym.config.ceiling import checked_ceiling

    out = out or RESULTS / f"{agent}.npz"
    out = out if out.suffix == ".npz" else out / f"{agent}.npz"
    given = {
        "threshold": threshold,
        "loss": loss,
        "loops": None if loops else False,
        "bler_ceiling": checked_ceiling(bler_ceiling),
    }
    settings = {name: value for name, value in given.items() if value is not None}
    folder = train(
        agent,
        env,
        with_log_options(fields, column, where, time_unit),
        seed,
        steps,
        out,
        RESULTS / "training",
        mixed,
        checkpoints,
        **settings,
    )
    print(f"Checkpoints and logs are in {folder}. Run it with: --agent {agent}:weights={out}")
    if checkpoints:
        pattern = shlex.quote(f"{agent}:weights={checkpoints_beside(out)}/*.npz")
        print(f"Draw its learning curve with: lighttune learning-curve --env {env or 'ENV'} --agent {pattern}")


@app.command()
def learning_curve(
    agent: Annotated[
        list[str],
        Option(
            help="As for bench, with a pattern for its checkpoints, as in 'Mine=runs/*/*.zip'. A file's steps are the"
            " last number in its path, or where the pattern has {step}. Repeatable."
        ),
    ],
    suite: SuiteName = None,
    env: Envs = None,
    snr: Snrs = None,
    seeds: Annotated[int | None, Option(help="How many; by default as for bench.")] = None,
    first_seed: Annotated[int | None, Option(help="By default the first validation seed, 3000000.")] = None,
    fields: Assignments = None,
    reference: Annotated[str | None, Option(help="The agent over which gains are taken.")] = None,
    bler_ceiling: Ceiling = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    out: Annotated[Path | None, Option(help="The run's folder; by default one under results/.")] = None,
) -> None:
    """Draw the gain and the BLER against training steps, over several trainings. The same command resumes."""
    from lighttune_benchmarks.learning.curve import play_curves, print_points
    from lighttune_benchmarks.planning.request import Request
    from lighttune_benchmarks.workers.pool import Workers

    request = Request(
        suite=suite,
        envs=env or (),
        snr_db=snr or (),
        seeds=seeds,
        first_seed=first_seed,
        fields=fields_of(fields),
        bler_ceiling=bler_ceiling,
        reference=reference,
    )
    with Workers(jobs, cluster) as workers:
        points, folder = play_curves([(None, text) for text in agent], request, workers, out, typed_command())
    print_points(points)
    console.print(f"{folder} has learning.png, learning.pdf and learning.csv")


@app.command()
def tune(
    agent: Annotated[str, Option(help=AGENT_HELP)],
    suite: SuiteName = None,
    env: Envs = None,
    values: Annotated[
        list[str] | None,
        Option(
            "--try",
            metavar="KEY=A,B,C",
            help="Or KEY=LOW:HIGH, or KEY=LOW:HIGH:log; in place of the agent's own space.",
        ),
    ] = None,
    budget: Annotated[int, Option(help="How many configurations to try.")] = 24,
    seeds: Annotated[
        int | None, Option(help="How many tuning seeds; by default 2, or on a log half of its part for tuning.")
    ] = None,
    final_seeds: Annotated[
        int | None, Option(help="So many fresh ones decide among the best; by default what the ceiling needs.")
    ] = None,
    snr: Snrs = None,
    bler_ceiling: Ceiling = None,
    fields: Assignments = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    out: Annotated[Path | None, Option(help="The .json file to write; by default a free one under results/.")] = None,
) -> None:
    """Search an agent's parameters on the tuning seeds. The same command resumes."""
    from lighttune_benchmarks.common.options import parse_assignments, parse_values, split_label
    from lighttune_benchmarks.suites.suite import choose_suite, count_pieces
    from lighttune_benchmarks.tuning.record import sentences
    from lighttune_benchmarks.tuning.search import is_range
    from lighttune_benchmarks.tuning.tuner import Budget, tune
    from lighttune_benchmarks.workers.pool import Workers
    from lighttune_gym.config.seeds import FIRST_TUNING_SEED

    space = {
        key: text if is_range(text) else parse_values(text) for key, text in parse_assignments(values or []).items()
    }
    own_fields = with_log_options(fields, column, where, time_unit)
    chosen = choose_suite(
        suite, env or (), snr or (), 2 if seeds is None else seeds, None, own_fields, None, bler_ceiling
    )
    if seeds is None:
        chosen.seeds = max(chosen.seeds, count_pieces(chosen, FIRST_TUNING_SEED) // 2)
    out = out / "tuned.json" if out and out.suffix != ".json" else out
    _, agent = split_label(agent)
    with Workers(jobs, cluster) as workers:
        out = tune({agent: out}, chosen, space, Budget(budget, final_seeds), RESULTS / "tuning", workers)[agent]
    print(*sentences(out, agent), sep="\n")
    console.print(f"Wrote every trial to {out}. The agent takes the choices as its parameter tuned_for={out}")


@app.command()
def collect(
    agent: Annotated[str, Option(help=AGENT_HELP)],
    env: Annotated[str, Option(help="An env id or a TOML scenario.")],
    episodes: Annotated[int, Option(help="How many episodes the data set should hold.")] = 100,
    explore: Annotated[
        float, Option(help="The share of actions that are moved at random, by a few levels or a rank.")
    ] = 0.0,
    fields: Assignments = None,
    column: Columns = None,
    where: Where = None,
    time_unit: TimeUnit = None,
    seed: Annotated[int, Option(help="The data set's number, which chooses a range of training seeds.")] = 0,
    out: Annotated[Path, Option(help="The data set's folder.")] = RESULTS / "collected",
) -> None:
    """Write an agent's episodes as a Minari data set. The same command resumes."""
    from lighttune_benchmarks.workflows.collecting import collect

    held = collect(
        agent,
        env,
        episodes,
        out,
        explore=explore,
        fields=with_log_options(fields, column, where, time_unit),
        seed=seed,
    ).total_episodes
    print(f"The data set holds {held} episodes. Load them with: minari.MinariDataset({str(out / 'data')!r})")


@app.command()
def export(
    agent: Annotated[
        str, Argument(help="A rule, built in or your own, or an RL policy, as for --agent; or a classifier's .npz.")
    ],
    family: Annotated[
        str | None, Option(help="slot for a gNB's library, or ue. By default ue, where it exists.")
    ] = None,
    env: Annotated[str | None, Option(help="The link on which the self-test is played; a UE is built for it.")] = None,
    fields: Assignments = None,
    bler_ceiling: Annotated[str, Option(metavar="SHARE", help="That link's, or 'none'.")] = "0.12",
    episodes: Annotated[int, Option(help="How many episodes the self-test holds.")] = 8,
    out: Annotated[Path, Option(help="A folder or, for a policy, an .onnx file.")] = RESULTS / "export",
) -> None:
    """Write an agent as self-contained C99 with a self-test, or a policy as ONNX."""
    from lighttune_benchmarks.workflows.exporting import export

    files = export(agent, family, env, fields_of(fields), out, n_episodes=episodes, bler_ceiling=bler_ceiling)
    names = [file.name for file in files]
    folder = shlex.quote(str(files[0].parent))
    print(f"Wrote {', '.join(names)} to {folder}.")
    if "Makefile" in names:
        print(f"Build and check it with: make -C {folder} all test\nRank it with: --agent {folder}/libagent.so")
    elif "lighttune.c" in names:
        print(
            "Check them there: cc -std=c99 -O2 lighttune.c lighttune_test.c -lm -o lighttune_test && ./lighttune_test"
        )


@app.command()
def reproduce(
    quick: Quick = False, jobs: Jobs = None, out: Annotated[Path | None, Option(help="A folder.")] = None
) -> None:
    """Repeat the LightTune paper's experiments, beside its figures. The same command resumes."""
    from lighttune_benchmarks.reproduction import reproduce
    from lighttune_benchmarks.workers.pool import Workers

    folder = out or RESULTS / ("reproduce-quick" if quick else "reproduce")
    with Workers(jobs) as workers:
        reproduce(folder, quick, workers)
    console.print(f"Wrote {folder / 'report.md'}")


@app.command()
def validate(
    quick: Quick = False, out: Annotated[Path, Option(help="A folder for the plots.")] = RESULTS / "validation"
) -> None:
    """Check the simulator against outside references."""
    from lighttune_benchmarks.validation import validate

    if not validate(out, quick):
        raise typer.Exit(1)


@app.command("speed", **_MAINTAINERS)
@app.command("compare", **_MAINTAINERS)
@app.command("calibrate", **_MAINTAINERS)
def run_tool(context: typer.Context) -> None:
    """Hand over to `python -m tools`, which is in a checkout and not in the wheel."""
    root = Path(__file__).parents[3]
    if not (root / "tools/__main__.py").is_file() or not (root / "lighttune_gym").is_dir():
        raise ValueError(f"in a checkout of lighttune-gym, run: python -m tools {context.info_name}")
    paths = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "tools", str(context.info_name), *context.args]
    raise typer.Exit(subprocess.call(command, env=os.environ | {"PYTHONPATH": paths}))
