"""The receiver, its CSI measurement and its block errors."""

from lighttune_gym.phy.error_rate import block_error_rate

__all__ = ["block_error_rate"]
