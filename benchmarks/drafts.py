"""What a draft gains on the cylinder, written out as a user's case with slow settings.

python benchmarks/drafts.py FOLDER [--whole [--set key=value ...]]

With `--whole`, the `paper` case is also run to the end, with a draft and without. That takes an hour.
"""

import json
import sys
import time
from pathlib import Path

import tomli_w
from timing import command

import foamrl
from foamrl.foam.templates import render_case, write_files
from foamrl.systems.drafting import open_draft
from foamrl.systems.flow import FlowSystem

CRANK_NICOLSON = {
    "system/controlDict": "adjustTimeStep yes; maxCo 1.5;",
    "system/fvSchemes": "ddtSchemes { default CrankNicolson 0.9; }",
    "system/fvSolution": """
        solvers { p { tolerance 1e-7; relTol 0.01; } pFinal { tolerance 1e-7; } }
        PIMPLE { consistent no; nOuterCorrectors 2; nCorrectors 2; nNonOrthogonalCorrectors 1; }""",
}
CASES = {"paper": ("paper", {}), "crank-nicolson": ("fast", CRANK_NICOLSON), "fast": ("fast", {})}


def written_out(folder, name):
    solver, more = CASES[name]
    cylinder = foamrl.load_experiment("cylinder", {"system.solver": solver})
    files = render_case(cylinder.system)
    write_files(folder / name, {path: text + more.get(path, "") for path, text in files.items()})
    table = cylinder.model_dump(mode="json", include={"system", "objective", "validation"}, exclude_none=True)
    kept = ("control_interval", "action_limit", "probes", "body", "snapshot")
    table["system"] = {"folder": name} | {key: table["system"][key] for key in kept}
    (file := folder / f"{name}.toml").write_text(tomli_w.dumps(table))
    return file


def pace(live):
    """Wall seconds for a period without control."""
    with live.environment(foamrl.load_experiment("cylinder").objective, 100) as env:
        env.reset(seed=0)
        began = time.perf_counter()
        for _ in range(live.spec.steps_in(1)):
            env.step(live.spec.rest)
        return time.perf_counter() - began


folder = Path(sys.argv[1])
print("| Case | Draft | Times as fast | Set-up of the draft, in the case's own periods |\n|---|---|---|---|")
for name in CASES:
    own = FlowSystem(foamrl.load_experiment(written_out(folder, name)).system)
    began = time.perf_counter()
    draft = open_draft(own)
    search, period = time.perf_counter() - began, pace(own)
    found = f"{draft.draft} | {period / pace(draft):.1f}" if draft else "none | 1"
    print(f"| {name} | {found} | {search / period:.1f} |", flush=True)

for setting in ("auto", "off") if "--whole" in sys.argv else ():
    out = folder / f"run-{setting}"
    sets = "--set", f"system.draft={setting}", *sys.argv[3:]
    wall = command("run", folder / "paper.toml", "--out", out, *sets)[0]
    results = json.loads((out / "results.json").read_text())
    print(
        f"draft = {setting}: {wall:.0f} s, of which {results['stage_seconds']['validate']:.0f} s validate; "
        f"{results['drag_reduction']:.2%} less drag; Cl std {results['controlled']['cl_std']:.3f}"
    )
