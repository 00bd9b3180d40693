"""The package's optional dependencies."""

from importlib.util import find_spec

_MODULES = {
    "rl": ("torch", "stable_baselines3", "sb3_contrib", "tensorboard"),
    "cluster": ("distributed",),
    "offline": ("minari", "h5py", "PIL"),
    "onnx": ("onnx", "onnxruntime"),
    "calibration": ("sionna",),
}


class MissingExtraError(ImportError):
    """Its message is the install command."""


def require(extra: str) -> None:
    """Raise unless an extra is installed."""
    if not all(find_spec(module) for module in _MODULES[extra]):
        raise MissingExtraError(
            f'this needs the {extra} extra; in the lighttune-gym checkout, run: pip install ".[{extra}]"'
        )
