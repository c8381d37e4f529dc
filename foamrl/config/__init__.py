"""The validated experiment, and how it is read."""

from foamrl.config.cases import BuiltinFlow, OwnFlow
from foamrl.config.experiment import Experiment, Hardware
from foamrl.config.flow import Flow
from foamrl.config.loading import Source, load_experiment
from foamrl.config.objective import Objective
from foamrl.config.system import CASES

__all__ = [
    "CASES",
    "BuiltinFlow",
    "Experiment",
    "Flow",
    "Hardware",
    "Objective",
    "OwnFlow",
    "Source",
    "load_experiment",
]
