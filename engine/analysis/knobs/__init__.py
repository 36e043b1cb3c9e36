"""What each knob does, which knobs interact, and which configuration is best."""

from .results import Interaction, Trial, Tuning
from .tuning import tune

__all__ = ["Interaction", "Trial", "Tuning", "tune"]
