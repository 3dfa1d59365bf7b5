"""What each parameter of a model is for."""

from torch import Tensor, nn


def parameters_by_role(model: nn.Module) -> dict[str, list[Tensor]]:
    """What is learned: `weights` (matrices and kernels), `norms` (scales and shifts), and `biases` (all the rest)."""
    roles: dict[str, list[Tensor]] = {"weights": [], "biases": [], "norms": []}
    for path, parameter in model.named_parameters():
        owner_path, _, name = path.rpartition(".")
        owner = model.get_submodule(owner_path)
        scale = getattr(owner, "weight", None)
        if isinstance(owner, nn.LayerNorm) or (isinstance(scale, Tensor) and scale.ndim == 1):
            role = "norms"
        else:
            role = "weights" if "weight" in name and parameter.ndim > 1 else "biases"
        if parameter.requires_grad:
            roles[role].append(parameter)
    return roles
