"""Bring a policy that was made elsewhere into a run folder, to be validated there."""

import runpy
import shutil
import uuid
from pathlib import Path

from foamrl.errors import InputError
from foamrl.runs.folder import RunFolder
from foamrl.runs.policies import CALLABLES, AnyPolicy, Feedback, Given, check_policy, digest_of
from foamrl.runs.records import ControllerRecord, Data
from foamrl.stages.simulator import Simulator
from foamrl.storage import atomic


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


def file_of(policy: Path, number: int | None = None) -> Path:
    """The file itself, or that of a run folder's controller."""
    if policy.is_file():
        return policy
    found = RunFolder(policy).controller(number).policy
    if not isinstance(found, Feedback):
        raise InputError(f"{policy} has no feedback controller. Run `foamrl train` first.")
    return policy / found.file


def adopt_given(simulator: Simulator, policy: object) -> ControllerRecord:
    """`policy` is from `resolve_policy`. A file is tried out, and then copied into the run folder."""
    run, experiment = simulator.run, simulator.experiment
    adopted: AnyPolicy
    if isinstance(policy, Path):
        path = file_of(policy)
        place = {"file": str(path), "digest": digest_of(path)}
        if path.suffix == ".safetensors":
            adopted = Feedback.model_validate(place)
        else:
            adopted = Given(kind="onnx" if path.suffix.lower() == ".onnx" else "table", **place)
        steps = experiment.system.steps_in(experiment.validation.span)
        check_policy(adopted, Path(), simulator.live.spec, steps, policy)
        adopted = adopted.model_copy(update={"file": f"models/given-{adopted.digest}{path.suffix}"})
        with atomic(run.folder / adopted.file) as draft:
            shutil.copyfile(path, draft)
    else:
        # Nothing tells whether a function still does what it did, so its episodes are never reused.
        adopted = Given(kind="python", file=name_of(policy), digest=uuid.uuid4().hex)
        CALLABLES[adopted.digest] = policy
    return run.describe(adopted, name_of(policy), experiment, Data(system=simulator.key), given=True)
