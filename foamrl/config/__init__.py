"""The validated experiment, and how it is read."""

from foamrl.config.experiment import FLOW_QUANTITIES, Experiment, Hardware
from foamrl.config.flow import Flow
from foamrl.config.loading import CASES, Source, load_experiment
from foamrl.config.objective import Objective

__all__ = [
    "CASES",
    "FLOW_QUANTITIES",
    "Experiment",
    "Flow",
    "Hardware",
    "Objective",
    "Source",
    "load_experiment",
]
