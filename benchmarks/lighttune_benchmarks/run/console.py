"""Messages and progress, on the error stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

# Without markup, so that users' text stays text.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes (done, total)."""
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn(), console=console)
    task = bar.add_task(title, total=None)

    def show(done: int, total: int) -> None:
        bar.start()  # Not before there is progress, so that an early refusal stays one line.
        bar.update(task, completed=done, total=total)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@cache
def announce_compiling() -> None:
    """Compile the simulator once, before any worker needs it, and say so if numba's cache does not have it."""
    import gymnasium as gym
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                console.print("Compiling the simulator; this takes about half a minute, once.")
            self.said = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        env = gym.make("lighttune_gym:LinkAdapt-TDLA10-v0", episode_steps=2)
        env.reset(seed=0)
        env.step(0)
