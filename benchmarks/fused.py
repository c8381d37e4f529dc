"""Training in fused rollouts against the same training in torch alone.

python benchmarks/fused.py RUN
"""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from timing import seconds

from foamrl.control.latent_system import LatentSystem
from foamrl.control.learners import train_controller
from foamrl.runs.folder import RunFolder
from foamrl.surrogate.fitting import Fitting
from foamrl.surrogate.model import Surrogate
from foamrl.surrogate.scan import scan
from foamrl.surrogate.training import Lesson

torch.set_num_threads(1)
run = RunFolder(Path(sys.argv[1]))
experiment, model = run.experiment(), Surrogate.load(run.folder / run.surrogate.file)
data, lesson = model.dataset(run.load(run.ledger.data.episodes)), Lesson(0, effort=0.25)
system, fitting = LatentSystem(model, data, experiment), Fitting(model, data, experiment.hardware)
for name, train in {
    "policy": partial(train_controller, system, experiment.agent, None, lesson),
    "LSTM": partial(fitting.dynamics, lesson),
}.items():
    train()
    fused = seconds(train)
    with patch("foamrl.surrogate.fused.Fused", lambda step: partial(scan, step)):
        print(f"{name}: {seconds(train) / fused:.1f}x as fast")
