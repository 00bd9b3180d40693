"""For your own kernels: they are compiled as the simulator's are."""

from lighttune_gym.kernels.jit import helper, kernel

__all__ = ["helper", "kernel"]
