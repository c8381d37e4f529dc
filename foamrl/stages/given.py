"""Bring a policy that was made elsewhere into a run folder, to be validated there."""

import runpy
import shutil
import uuid
from pathlib import Path

import numpy as np

from foamrl.errors import InputError
from foamrl.runs.policies import CALLABLES, AnyPolicy, Feedback, Given, digest_of
from foamrl.stages.run_folder import Run
from foamrl.stages.validation import check_fits
from foamrl.storage import atomic
from foamrl.systems.spec import Spec


def resolve_policy(policy: object) -> Path | object:
    """A file or run folder that exists, or a Python object. Text may be `FILE.py:NAME`."""
    if not isinstance(policy, str | Path):
        if not callable(getattr(policy, "act", policy)):
            raise InputError(f"A policy is a path, a function, or an object with `act`, not {policy!r}.")
        return policy
    file, _, name = str(policy).rpartition(":")
    path = Path(file if file.endswith(".py") else policy)
    if not path.exists():
        raise InputError(f"The policy {path} does not exist.")
    if path.suffix != ".py":
        return path
    if name not in (defined := runpy.run_path(str(path))):
        raise InputError(f"Give the policy as {path}:NAME, where NAME is a function or object in that file.")
    return resolve_policy(defined[name]() if isinstance(defined[name], type) else defined[name])


def name_of(policy: object) -> str:
    return (
        policy.absolute().stem
        if isinstance(policy, Path)
        else getattr(policy, "__name__", type(policy).__name__)
    )


def adopt_given(run: Run, policy: object) -> None:
    """`policy` is from `resolve_policy`. It is tried out before the folder's own controller is displaced."""
    spec, system = run.live.spec, run.experiment.system
    adopted: AnyPolicy
    if not isinstance(policy, Path):
        # Nothing tells whether a function still does what it did, so its episodes are never reused.
        adopted = Given(kind="python", file=name_of(policy), digest=uuid.uuid4().hex)
        CALLABLES[adopted.digest] = policy
    elif policy.is_dir() or policy.suffix == ".safetensors":
        from foamrl.commands.trained import controller_file, load_controller

        check_fits(load_controller(policy).spec, spec, policy)
        adopted = Feedback.model_validate(_copy(run, controller_file(policy)))
    else:
        adopted = Given(
            kind="onnx" if policy.suffix.lower() == ".onnx" else "table", file=str(policy), digest=""
        )
        made = adopted.make(
            Path(), spec, system.steps_in(run.experiment.validation.duration), np.random.default_rng()
        )
        if trained_for := getattr(made, "trained_for", None):
            check_fits(Spec.model_validate_json(trained_for), spec, policy)
        adopted = adopted.model_copy(update=_copy(run, policy))
    run.start_afresh(run.live.key)
    run.ledger.given = True
    run.adopt_controller(adopted, name_of(policy))


def _copy(run: Run, path: Path) -> dict[str, str]:
    digest = digest_of(path)
    file = f"models/given-{digest}{path.suffix}"
    with atomic(run.folder / file) as draft:
        shutil.copyfile(path, draft)
    return {"file": file, "digest": digest}
