"""A draft: a cheaper way to simulate a flow, to learn on. It is other numerics, or another mesh."""

import math
from pathlib import Path

from pydantic import BaseModel

from foamrl.config import BuiltinFlow, Flow, OwnFlow
from foamrl.foam.dictionaries import header
from foamrl.foam.installation import OpenFoam
from foamrl.foam.survey import Survey, entry_of

SCHEMES = "#remove ddtSchemes\nddtSchemes { default backward; }\n"
PRESSURE = "solver GAMG; smoother GaussSeidel; tolerance 1e-4;"
VELOCITY = "solver smoothSolver; smoother symGaussSeidel; tolerance 1e-6;"
# The case's own dictionary may have a pattern for its name, and may hold the level of the pressure.
SOLUTION = """
foamrlOwn {{ ${algorithm}; }}
#remove "/foamrlOwn/residualControl"
#remove (PIMPLE relaxationFactors)
PIMPLE
{{
    $foamrlOwn; consistent yes; momentumPredictor yes; finalOnLastPimpleIterOnly false;
    nOuterCorrectors {correctors}; nCorrectors 1; nNonOrthogonalCorrectors 0;
}}
solvers
{{
    {others}
    p {{ {pressure} relTol 0.1; }} pFinal {{ {pressure} relTol 0; }}
    U {{ {velocity} relTol 0.1; }} UFinal {{ {velocity} relTol 0; }}
}}
"""
# What pimpleFoam reads and icoFoam does not.
FROM_ICOFOAM = {
    "constant/transportProperties": "transportModel Newtonian;\n",
    "constant/turbulenceProperties": header("turbulenceProperties") + "simulationType laminar;\n",
    "system/fvSchemes": SCHEMES + "divSchemes { div((nuEff*dev2(T(grad(U))))) Gauss linear; }\n",
}


class Draft(BaseModel, frozen=True):
    steps: int = 0
    """Time steps in a control interval. With none, it is the case that `system.draft` names, as it is."""
    correctors: int = 0
    """PIMPLE's outer correctors."""

    def __str__(self) -> str:
        numerics = f"{self.steps} time steps an action, with {self.correctors} correctors"
        return numerics if self.steps else "another mesh"

    def survey(self, of: Survey, interval: float) -> Survey:
        """What a case is like under this draft."""
        if of.adaptive and not self.steps:
            return of
        steps = self.steps or math.ceil(interval / of.time_step - 1e-6)
        program = "pimpleFoam" if self.steps else of.program
        return of.model_copy(update={"time_step": interval / steps, "adaptive": False, "program": program})

    def additions(self, of: Survey, interval: float) -> dict[str, str]:
        """What to add to each file of that case."""
        now, texts = self.survey(of, interval), dict[str, str]()
        if not now.adaptive:
            texts["system/controlDict"] = (
                f"application {now.program}; adjustTimeStep no; deltaT {now.time_step!r};\n"
            )
        if self.steps:
            piso = of.program != "pimpleFoam"
            texts["system/fvSolution"] = SOLUTION.format(
                algorithm=_algorithm(of),
                correctors=self.correctors,
                others=f'".*Final" {{ {VELOCITY} relTol 0; }}' * piso,
                pressure=PRESSURE,
                velocity=VELOCITY,
            )
            texts |= FROM_ICOFOAM if of.program == "icoFoam" else {"system/fvSchemes": SCHEMES}
        return texts


def _algorithm(survey: Survey) -> str:
    return "PIMPLE" if survey.program == "pimpleFoam" else "PISO"


def pressure_solves(foam: OpenFoam, case: Path, survey: Survey) -> float:
    """The most in a time step of the case. One to a tight tolerance counts twice."""

    def number(name: str, default: float) -> float:
        return float(entry_of(foam, case, name, "system/fvSolution") or default)

    algorithm = _algorithm(survey)
    outer = number("PIMPLE/nOuterCorrectors", 1) if algorithm == "PIMPLE" else 1
    inner = number(f"{algorithm}/nCorrectors", 1) * (1 + number(f"{algorithm}/nNonOrthogonalCorrectors", 0))
    return outer * inner * (2 if number("solvers/pFinal/tolerance", 1e-6) < 1e-5 else 1)


def named_flow(flow: Flow) -> Flow:
    """The flow on the case or the mesh that its `draft` names."""
    if isinstance(flow, BuiltinFlow) and not isinstance(flow.draft, str):
        return flow.model_copy(update={"mesh": flow.draft, "solver": "fast"})
    shared = {name: value for name, value in flow if name in OwnFlow.model_fields and name != "start"}
    return OwnFlow.model_validate(shared | {"folder": flow.draft})
