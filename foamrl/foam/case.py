"""A meshed case in the cache, and the working copies that solvers run in."""

import gzip
import logging
import math
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from foamrl.config import BuiltinFlow, Flow, OwnFlow
from foamrl.config.cases import MESH_LEVELS
from foamrl.config.times import Periods
from foamrl.errors import FoamrlError, InputError
from foamrl.foam import dictionaries, own_case
from foamrl.foam.code import digest_of_code
from foamrl.foam.dictionaries import FOREVER
from foamrl.foam.draft import Draft, named_flow
from foamrl.foam.folders import ENDINGS, has, is_state, time_of
from foamrl.foam.installation import SETUP_SECONDS, OpenFoam
from foamrl.foam.placement import weight_field
from foamrl.foam.substeps import forget_last_step, last_step, shorten_steps
from foamrl.foam.survey import Survey, read_controls, survey
from foamrl.foam.templates import build_mesh, render_case, write_files
from foamrl.foam.translation import translate
from foamrl.storage import cache_folder, key_of, make_once, read_model, scratch_folder

log = logging.getLogger(__name__)

WAIT_SECONDS = 6 * 3600
MESH = Path("constant", "polyMesh")


@dataclass(frozen=True)
class Case:
    folder: Path
    survey: Survey
    key: str
    """A digest of its input files and the OpenFOAM build."""
    additions: dict[str, str] = field(default_factory=dict)
    """What a draft adds to its files."""

    def drafted(self, draft: Draft, interval: float) -> Case:
        additions = draft.additions(self.survey, interval)
        return Case(self.folder, draft.survey(self.survey, interval), key_of(self.key, additions), additions)

    def stage(
        self,
        work: Path,
        flow: Flow,
        state: Path | None = None,
        write_interval: float = FOREVER,
        text: bool = False,
        substeps: int = 1,
        earlier: int = 1,
    ) -> None:
        """Make `work` a coupled case that starts from the time folder `state`, or else the case's own."""

        def unneeded(folder: str, names: list[str]) -> list[str]:
            paths = (Path(folder, name) for name in names)
            return [p.name for p in paths if p == self.folder / MESH or (state and self._replaces(state, p))]

        shutil.copytree(self.folder, work, ignore=unneeded, dirs_exist_ok=True)
        (work / MESH).symlink_to(self.folder / MESH)
        if state:
            shutil.copytree(state, work / state.name)
        if self.additions:
            self._add_draft(work, work / state.name if state and earlier == 1 else None)
        if text:
            (work / dictionaries.RECORDS).mkdir()
        write_files(
            work, {f"constant/action{k}": dictionaries.live_action(k) for k in range(len(flow.actuators))}
        )
        for name, entries in () if state else dictionaries.conditions(flow):
            append(work / self.survey.start / name, entries)
        self._place_actuators(work, flow, fresh=not state)
        functions = (dictionaries.text_output(flow, self.survey) if text else "") + '    #include "bridge"\n'
        controls = dictionaries.controls(flow, self.survey, write_interval, functions)
        # OpenFOAM lengthens the names of times as rounding errors grow, and finds one only at its own length.
        if (digits := len((state.name if state else self.survey.start).replace(".", "").lstrip("-0"))) > 11:
            controls += f"timePrecision {digits};\n"
        if state and max(substeps, earlier) > 1:
            controls += shorten_steps(
                work / state.name, self.survey, flow.control_interval, substeps, earlier
            )
        append(work / "system/controlDict", controls)

    def _add_draft(self, work: Path, state: Path | None) -> None:
        for name, entries in self.additions.items():
            if not has((work / name).parent, Path(name).name):
                (work / name).touch()
            append(work / name, entries)
        if state and not math.isclose(last_step(state), self.survey.time_step, rel_tol=1e-5):
            forget_last_step(state)

    def _place_actuators(self, work: Path, flow: Flow, fresh: bool) -> None:
        """A state has its weights with it, since a mesh may have been refined."""
        for index, actuator in enumerate(flow.actuators):
            if fresh and actuator.is_shaped:
                weights = weight_field(self.folder / MESH, index, flow, self.survey)
                (work / self.survey.start / dictionaries.weights_name(index)).write_text(weights)
        if sources := dictionaries.sources(flow, self.survey):
            home = next((name for name in ("constant", "system") if has(work / name, "fvOptions")), None)
            if not home:
                write_files(work, {"constant/fvOptions": dictionaries.header("fvOptions")})
            # OpenFOAM reads a sub-dictionary `options` alone, if there is one.
            path = work / (home or "constant") / "fvOptions"
            append(path, "")
            append(
                path,
                f"options {{ {sources} }}\n" if re.search(rb"\boptions\s*\{", path.read_bytes()) else sources,
            )

    def _replaces(self, state: Path, path: Path) -> bool:
        """What else the case's time folders hold stays, since its dictionaries may include that."""
        top, *inner = path.relative_to(self.folder).parts
        if time_of(top) is None or not (self.folder / top).is_dir():
            return False
        if not inner:
            return all(self._replaces(state, entry) for entry in path.iterdir())
        return any((state / inner[0].removesuffix(ending)).exists() for ending in ENDINGS)

    def check(self, flow: Flow) -> None:
        """Refuse settings that the case cannot honour."""
        facts, source = self.survey, flow.folder if isinstance(flow, OwnFlow) else "the case"
        named = {
            "body.patches": flow.body.patches,
            **{f"forces.{name}": patches for name, patches in flow.forces.items()},
            "actuators": [flow.patch_of(actuator) for actuator in flow.actuators],
            "sensors": [group.patch for group in flow.sensors if group.patch],
        }
        usable = [name for name, patch in facts.patches.items() if patch.kind in ("wall", "patch")]
        for key, patches in named.items():
            if wrong := [patch for patch in patches if patch not in usable]:
                raise InputError(
                    f"system.{key}: {source} has no wall or plain patch {wrong[0]}. "
                    f"It has {', '.join(usable)}."
                )
        if not isinstance(flow, OwnFlow):
            return
        if facts.program == "icoFoam" and any(actuator.kind == "force" for actuator in flow.actuators):
            raise InputError("system.actuators: icoFoam takes no body force. Use pisoFoam or pimpleFoam.")
        for patch, fields in flow.conditions.items():
            if patch not in usable or not all(has(self.folder / facts.start, name) for name in fields):
                raise InputError(
                    f"system.conditions: {source} has no {' or '.join(fields)} on a patch {patch}."
                )
        if wrong := [name for name in flow.functions if name not in facts.functions]:
            raise InputError(
                f"system.functions: {source}/system/controlDict has no function object {wrong[0]}."
            )
        steps = flow.control_interval / facts.time_step
        typed = not isinstance(flow.control_interval, Periods)
        if typed and not facts.adaptive and abs(steps - round(steps)) > 1e-6 * steps:
            raise InputError(
                f"system.control_interval: the fixed time step of {facts.time_step:g} s in "
                f"{source}/system/controlDict does not divide {flow.control_interval:g} s. "
                f"Try {max(round(steps), 1) * facts.time_step:.10g}."
            )


def append(path: Path, text: str) -> None:
    """Add to a file of a copy, which may be compressed or kept as `.orig`."""
    packed, template = path.with_name(f"{path.name}.gz"), path.with_name(f"{path.name}.orig")
    if not path.exists():
        path.write_bytes(gzip.decompress(packed.read_bytes()) if packed.exists() else template.read_bytes())
    with path.open("a") as file:
        file.write(f"\n#inputMode merge\n{text}")


def make_replayable(work: Path, start: str, interval: float, values: np.ndarray) -> None:
    """Make a coupled case stock. The actuators reach `values[k]` at the end of control step k."""
    times = float(start) + interval * np.arange(len(values) + 1)
    for index, column in enumerate(values.T):
        write_files(work, {f"constant/action{index}": dictionaries.action_table(times, np.r_[0, column])})
    _replay_records(work, float(start))
    control = work / "system/controlDict"
    limits = f"startFrom startTime; startTime {start}; endTime {float(times[-1])!r};\n"
    control.write_bytes(control.read_bytes().replace(b'    #include "bridge"\n', b"") + limits.encode())
    (work / "system/bridge").unlink(missing_ok=True)
    (work / "case.foam").touch()


def _replay_records(work: Path, start: float) -> None:
    """Where an actuator added to a patch's own condition, the patch gets the velocities that it had."""
    records, data = work / dictionaries.RECORDS, work / "constant" / "boundaryData"
    states = [path for path in work.iterdir() if is_state(path) and float(path.name) >= start]
    for patch in sorted(records.glob("*")):
        shutil.rmtree(data / patch.name, ignore_errors=True)
        data.mkdir(exist_ok=True)
        patch.rename(data / patch.name)
        condition = dictionaries.replacement(
            patch.name, "type timeVaryingMappedFixedValue; mapMethod nearest;"
        )
        for state in states:
            append(state / "U", condition)
    shutil.rmtree(records, ignore_errors=True)


def prepare(foam: OpenFoam, flow: Flow) -> Case:
    if isinstance(flow, OwnFlow):
        return prepare_own(foam, Path(flow.folder), flow.start, flow.parameter_values)
    assert isinstance(flow, BuiltinFlow)
    files = render_case(flow)
    if isinstance(flow.mesh, str) and flow.refinement != MESH_LEVELS[flow.mesh]:
        log.info("At Re = %g the %s mesh is system.mesh = %g", flow.reynolds, flow.mesh, flow.refinement)

    def make(work: Path) -> None:
        write_files(work, files)
        build_mesh(foam, work)

    return _cached(foam, flow.case, files, "0", make)


def prepare_named_draft(foam: OpenFoam, flow: Flow) -> Case:
    """A 2-D draft is stretched over the case's span, so that every position, area and flow rate holds."""
    own, case = prepare(foam, flow), prepare(foam, named_flow(flow))
    (low, high), (own_low, own_high) = np.array(case.survey.box), np.array(own.survey.box)
    scale = np.where(case.survey.directions, 1, (own_high - own_low) / (high - low))
    shift = np.where(case.survey.directions, 0, own_low / scale - low)
    if np.allclose(scale, 1) and np.allclose(shift, 0):
        return case

    def make(work: Path) -> None:
        shutil.copytree(case.folder, work, dirs_exist_ok=True)
        moves = "-translate", dictionaries.vector(shift), "-scale", dictionaries.vector(scale)
        foam.run(work, "transformPoints", *moves, seconds=SETUP_SECONDS)
        for flux in work.glob(f"{case.survey.start}/phi*"):
            flux.unlink()

    return _cached(foam, "stretched", [case.key, own.survey.box], case.survey.start, make)


def prepare_own(
    foam: OpenFoam, folder: Path, wanted_start: float | None = None, parameters: Mapping[str, float] = {}
) -> Case:
    folder = folder.resolve()
    own_case.check_is_case(folder)
    start = own_case.start_of(folder, wanted_start)

    def make(work: Path) -> None:
        log.info("Copying %s, and meshing the copy if need be (once)", folder)
        own_case.copy_inputs(folder, start, work)
        own_case.set_entries(foam, work, parameters)
        translate(foam, work)
        # A case that cannot run is refused before it is meshed.
        read_controls(foam, work)
        own_case.complete(foam, work, start)

    try:
        return _cached(foam, "own", [own_case.digest_of(folder, start), parameters], start, make)
    except FoamrlError as error:
        raise type(error)(f"{folder}: {error}") from None


def _cached(foam: OpenFoam, name: str, inputs: object, start: str, make: Callable[[Path], None]) -> Case:
    def write(out: Path) -> None:
        with scratch_folder() as work:
            make(work)
            (work / "survey.json").write_text(survey(foam, work, start).model_dump_json())
            shutil.copytree(work, out, ignore=shutil.ignore_patterns(".*", "log.*", "postProcessing"))

    key = key_of(foam.build, inputs)
    folder = cache_folder() / "cases" / f"{name}-{key_of(key, digest_of_code('foam/case.py'))}"
    make_once(folder, write, WAIT_SECONDS)
    return Case(folder, read_model(folder / "survey.json", Survey), key)
