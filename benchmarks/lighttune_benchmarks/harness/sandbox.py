"""Plays episodes in a child process, so that an agent that hangs or crashes takes nothing else with it.

The child is a plain subprocess that speaks JSON lines. Unlike a multiprocessing one, it needs no main guard in the
user's script, and can be started from a notebook or a Dask worker.
"""

import faulthandler
import json
import os
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from lighttune_benchmarks.harness.entrant import Entrant
from lighttune_benchmarks.harness.episode import Result, Task, play
from lighttune_benchmarks.harness.suite import Condition

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _ChildDiedError(Exception):
    pass


class Sandbox:
    """For one thread's use; `close` may come from any."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._child: subprocess.Popen[str] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="lighttune-")
        self._last_words = Path(self._folder.name) / "traceback.txt"
        self._suspects: set[str] = set()
        self._lock, self._closed = threading.Lock(), False

    def play(self, task: Task) -> list[Result]:
        """Return a row for each player. If the child dies, the players run singly, and the guilty one fails."""
        together = [player for player in task.players if player[0].label not in self._suspects]
        singly = [player for player in task.players if player[0].label in self._suspects]
        results = []
        with suppress(_ChildDiedError):
            results = self._ask(task._replace(players=together)) if together[1:] else []
        for player in singly if results else task.players:
            alone = task._replace(players=[player])
            try:
                results += self._ask(alone)
            except _ChildDiedError as death:
                self._suspects.add(player[0].label)
                results.append(alone.result(0, error=str(death)))
        return results

    def _ask(self, task: Task) -> list[Result]:
        with self._lock:
            if self._closed:
                raise InterruptedError("the run was stopped")
            child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        request = task.condition, task.seed, [(vars(entrant), training) for entrant, training in task.players]
        with suppress(BrokenPipeError):
            print(json.dumps(request), file=child.stdin, flush=True)
        if (line := child.stdout.readline()).endswith("\n"):
            reply = json.loads(line)
            if isinstance(reply, str):
                raise ValueError(reply)
            return reply
        self._child = None
        _stop(child)
        if self._closed:
            raise InterruptedError("the run was stopped")
        trace = self._last_words.read_text("utf-8", "replace") if self._last_words.exists() else ""
        hung = trace.startswith("Timeout")
        cause = (
            f"gave no answer in {self._timeout_s:g} s" if hung else f"ended its process with status {child.returncode}"
        )
        raise _ChildDiedError(f"{trace}The agent {cause}.")

    def _start(self) -> "subprocess.Popen[str]":
        # -P keeps the working folder's modules from hiding ours. A session of its own keeps Ctrl-C for the parent.
        command = [sys.executable, "-P", "-m", __name__, str(self._last_words), str(self._timeout_s)]
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=os.environ | ONE_THREAD, start_new_session=True
        )
        weakref.finalize(self, _stop, child)
        return child

    def close(self) -> None:
        """Stop the child."""
        with self._lock:
            self._closed = True
            if self._child:
                self._child.kill()


def _stop(child: "subprocess.Popen[str]") -> None:
    with suppress(OSError), child:
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.2)  # A child that is dying keeps its own status.
        child.kill()


def _serve(last_words: str, timeout_s: float) -> None:
    # Agents may print and read: they get the error stream and nothing, and the pipes stay ours.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    parent = os.getppid()
    with open(last_words, "w") as log:
        faulthandler.enable(log)

        def heartbeat(is_watched: bool) -> None:
            if os.getppid() != parent:
                os._exit(1)
            faulthandler.cancel_dump_traceback_later()
            if is_watched:
                faulthandler.dump_traceback_later(timeout_s, exit=True, file=log)

        for line in requests:
            condition, seed, players = json.loads(line)
            reply: list[Result] | str
            try:
                reply = play(Task(Condition(*condition), seed, [(Entrant(**e), n) for e, n in players]), heartbeat)
            except (ValueError, OSError) as error:  # Of the scenario's files; agents' errors are in their rows.
                reply = str(error)
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve(sys.argv[1], float(sys.argv[2]))
