"""The open stacks whose rules we have, and what their configuration files call those rules' parameters."""

from typing import NamedTuple

import numpy as np

from lighttune_agents.protocol.agent import Parameters


class Stack(NamedTuple):
    """Its rule is tuned only in what its configuration can change.

    Attributes:
        spec: The agent, with its other parameters as the stack has them.
        sections, names: By direction, the part of the configuration, and each parameter's name there.
    """

    title: str
    spec: str
    sections: dict[str, str]
    names: dict[str, dict[str, str]]

    def space(self, ceiling: float) -> dict[str, str]:
        """Return where its search differs from the agent's usual one. A window of BLERs must have its ends in order."""
        if "upper_bler" not in self.names["downlink"]:
            return {}
        middle = 2 * ceiling / 3
        return {
            "lower_bler": f"{middle / 10:.3e}:{middle:.3e}:log",
            "upper_bler": f"{middle:.3e}:{2.5 * middle:.3e}:log",
        }

    def configuration(self, parameters: Parameters, direction: str) -> str:
        """Return the lines to type."""
        values = [
            (name, parameters[ours]) for ours, name in self.names[direction].items() if parameters.get(ours) is not None
        ]
        spelt = [(name, f"{value:.3g}" if isinstance(value, int) else _decimal(value)) for name, value in values]
        if self.title == "OpenAirInterface":
            return "\n".join([f"# in {self.sections[direction]}", *(f"{name} = {value};" for name, value in spelt)])
        return "\n".join(
            ["cell_cfg:", f"  {self.sections[direction]}:", *(f"    {name}: {value}" for name, value in spelt)]
        )


def _decimal(value: float) -> str:
    """Both stacks want a point in a real number, and no exponent."""
    return np.format_float_positional(value, 4, fractional=False, trim="0")


def _of_oai(prefix: str) -> dict[str, str]:
    ends = {"lower_bler": "bler_target_lower", "upper_bler": "bler_target_upper", "floor_mcs": "min_mcs"}
    return {ours: f"{prefix}_{end}" for ours, end in ends.items()}


def _of_srsran(unit: str) -> dict[str, str]:
    return {
        "bler_target": "olla_target_bler",
        "ack_step_cqi": f"olla_{unit}_inc_step",
        "max_offset_cqi": f"olla_max_{unit}_offset",
    }


STACKS = {
    "srsran-tuned": Stack(
        "srsRAN and OCUDU",
        "srsran-tuned:gives_up_layers=false",
        {"downlink": "pdsch", "uplink": "pusch"},
        {"downlink": _of_srsran("cqi"), "uplink": _of_srsran("snr")},
    ),
    "oai-tuned": Stack(
        "OpenAirInterface",
        "oai-tuned:window_ms=100.0",
        dict.fromkeys(("downlink", "uplink"), "MACRLCs"),
        {"downlink": _of_oai("dl"), "uplink": _of_oai("ul")},
    ),
}
