"""The automatic budget of a `torch.nn.Module`. torch is imported only when one is made."""

from .budget import module_budget

__all__ = ["module_budget"]
