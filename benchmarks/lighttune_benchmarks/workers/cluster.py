"""Spreads episodes over a Dask cluster, whose scheduler and workers need this package but none of the user's files."""

import tempfile
import threading
import uuid
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from distributed import Client, WorkerPlugin, as_completed, get_worker

from lighttune_benchmarks.loading.agent_config import AgentConfig
from lighttune_benchmarks.playing.task import Player, Result, Task
from lighttune_benchmarks.workers.sandbox import Sandbox
from lighttune_gym.envs.files import files_of

MAX_SHIPPED_BYTES = 2_000_000_000
_QUEUED_TASKS = 4096


class _Workshop(WorkerPlugin):
    """Gives each worker, also one that joins late, a copy of the files and a sandbox for each of its threads."""

    def __init__(self, files: dict[str, bytes], timeout_s: float, code: str) -> None:
        self.name = f"lighttune-{uuid.uuid4().hex}"
        self._files = files
        self._timeout_s = timeout_s
        self._code = code

    def setup(self, worker: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="lighttune-")
        self._sandboxes: dict[int, Sandbox] = {}
        # The copies keep their places relative to each other, so an agent finds its neighbours.
        self._copies = {path: str(Path(self._folder.name, *Path(path).parts[1:])) for path in self._files}
        for path, copy in self._copies.items():
            Path(copy).parent.mkdir(parents=True, exist_ok=True)
            Path(copy).write_bytes(self._files[path])

    def teardown(self, worker: Any) -> None:
        for sandbox in self._sandboxes.values():
            sandbox.close()
        self._folder.cleanup()

    def _moved(self, table: dict[str, Any]) -> dict[str, Any]:
        return {self._copies.get(key, key): self._copies.get(str(value), value) for key, value in table.items()}

    def _with_copies(self, config: AgentConfig) -> AgentConfig:
        return replace(
            config,
            file=config.file and self._copies[config.file],
            parameters=self._moved(config.parameters),
            by_training=list(map(self._moved, config.by_training)),
            user_files=self._moved(config.user_files),
            data_files=self._moved(config.data_files),
        )

    def play(self, task: Task) -> list[Result]:
        fields = dict(task.condition.fields)
        for name, path in files_of(fields).items():
            fields[name] = self._copies[path] + str(fields[name]).removeprefix(path)
        condition = task.condition._replace(fields=fields, files=self._moved(task.condition.files))
        players = [Player(self._with_copies(config), training) for config, training in task.players]
        if threading.get_ident() not in self._sandboxes:
            self._sandboxes[threading.get_ident()] = Sandbox(self._timeout_s, self._code)
        results = self._sandboxes[threading.get_ident()].play(task._replace(condition=condition, players=players))
        originals = {f"file:{copy}": f"file:{path}" for path, copy in self._copies.items()}
        for result in results:
            result["inputs"] = {originals.get(key, key): state for key, state in result.get("inputs", {}).items()}
        return results


def _play(workshop: str, task: list[Task]) -> list[Result]:
    plugin: Any = get_worker().plugins[workshop]
    return plugin.play(task[0])


def play_on_cluster(
    tasks: Iterable[Task], files: set[str], address: str, timeout_s: float, code: str
) -> Generator[list[Result]]:
    """Yield each episode's rows as it ends. Dask plays a lost worker's episodes again."""
    if (size := sum(Path(path).stat().st_size for path in files)) > MAX_SHIPPED_BYTES:
        raise ValueError(f"the files to send to the cluster have {size} bytes, and the limit is {MAX_SHIPPED_BYTES}")
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cluster must be the address of a Dask scheduler, got {address!r}: {error}") from None
    workshop = _Workshop({path: Path(path).read_bytes() for path in files}, timeout_s, code)
    waiting = iter(tasks)
    with client:
        try:
            client.run_on_scheduler(resolve_name, f"{__name__}:MAX_SHIPPED_BYTES")  # Can it import us?
            client.register_plugin(workshop)
            running = as_completed(loop=client.loop)

            def submit(count: int) -> None:
                running.update(
                    [client.submit(_play, workshop.name, [task], pure=False) for task in islice(waiting, count)]
                )

            submit(_QUEUED_TASKS)
            for future in running:
                yield future.result()
                submit(1)
        except ImportError as error:
            raise ValueError(
                f"the scheduler at {address} and its workers need lighttune-gym installed: {error}"
            ) from None
        finally:
            with suppress(OSError, KeyError, ValueError):
                client.unregister_worker_plugin(workshop.name)
