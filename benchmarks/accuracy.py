"""The uncontrolled flow against FeatFlow, as the mesh and the time step are refined together."""

import foamrl
from foamrl.foam.developed import develop
from foamrl.foam.installation import openfoam


def developed(**system):
    flow = foamrl.load_experiment("cylinder", {"system": system}).system
    return flow, develop(openfoam(), flow).spin_up


print("| Mesh | Settings | Time step, ms | Cd max | Strouhal | Cl max |")
for mesh, solver in [
    ("coarse", "fast"),
    ("default", "fast"),
    ("fine", "fast"),
    (2, "fast"),
    ("default", "paper"),
]:
    flow, found = developed(mesh=mesh, solver=solver)
    pairs = [(found.cd_max, 3.2274), (found.strouhal, 0.3019), (found.cl_max, 0.9866)]
    cells = " | ".join(f"{ours:.4f} ({ours / theirs - 1:+.2%})" for ours, theirs in pairs)
    print(f"| {mesh} | {solver} | {1e3 * flow.time_step:.3g} | {cells} |", flush=True)
drag = developed(reynolds=20)[1].cd_max
print(f"Re = 20: Cd {drag:.4f} ({drag / 5.5795 - 1:+.2%})")

print("| Case | Mean Cd | Cl RMS | Strouhal |")
for name in ("square", "square-long", "pinball"):
    found = develop(openfoam(), foamrl.load_experiment(name).system).spin_up
    print(f"| {name} | {found.cd_mean:.3f} | {found.cl_rms:.3f} | {found.strouhal:.4f} |", flush=True)
