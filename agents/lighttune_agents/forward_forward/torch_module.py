"""A forward-forward model as a torch module, for trying another loss. Needs torch."""

import torch

from lighttune_agents.forward_forward.model import ForwardForward


class TorchForwardForward(torch.nn.Module):
    """Starts with a copy of a model's weights; `copy_to` hands them back."""

    codes: torch.Tensor

    def __init__(self, model: ForwardForward) -> None:
        super().__init__()
        self.register_buffer("codes", torch.tensor(model.codes))
        self.layers = torch.nn.ParameterList(torch.tensor(layer) for layer in model.layers())

    def forward(self, features: torch.Tensor, labels: torch.Tensor) -> list[torch.Tensor]:
        """Return each layer's outputs [..., neuron]. No gradient passes from one layer to the one before."""
        outputs = [torch.cat([features.to(self.codes.dtype), self.codes[labels]], dim=-1)]
        for layer in self.layers:
            outputs.append(torch.relu(outputs[-1].detach() @ layer[:-1] + layer[-1]))
        return outputs[1:]

    def goodness(self, features: torch.Tensor) -> torch.Tensor:
        """Return [..., class] for features [..., feature]."""
        labels = torch.arange(len(self.codes), device=self.codes.device).expand(*features.shape[:-1], -1)
        return self(features[..., None, :].expand(*labels.shape, -1), labels)[-1].square().mean(dim=-1)

    def copy_to(self, model: ForwardForward) -> ForwardForward:
        """Write the weights into a model of the same shape, and return it. Its calibration no longer holds."""
        for target, layer in zip(model.layers(), self.layers, strict=True):
            target[:] = layer.detach().cpu().numpy()
        model.calibration = None
        return model
