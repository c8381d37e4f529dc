"""Whether a controller fits a system, and whether two episodes belong in one dataset."""

from foamrl.errors import InputError
from foamrl.systems.spec import Spec


def _interface(spec: Spec) -> dict[str, object]:
    return {
        "number of sensors": len(spec.sensors),
        "known signals": spec.signals,
        "action ranges": [f"{action.low:.6g} to {action.high:.6g}" for action in spec.actions],
        "control interval": f"{spec.control_interval:.6g}",
        "readings": "averaged over each interval" if spec.averaged else "taken at an instant",
    }


def check_fits(trained: Spec, live: Spec, source: object) -> None:
    """Refuse a controller that was trained for another interface. `source` names it in the message."""
    for (name, had), has in zip(_interface(trained).items(), _interface(live).values(), strict=True):
        if had != has:
            raise InputError(f"{source} was trained with the {name} {had}, and this system has {has}.")
    # A log's names say nothing of where its sensors and actuators are.
    if trained.positions and trained.sensors != live.sensors:
        raise InputError(f"{source} was trained for other sensors than this system has, or another order.")
    had, has = ([action.name for action in spec.actions] for spec in (trained, live))
    if had != has and sorted(had) == sorted(has):
        raise InputError(f"{source} was trained with the actuators in the order {', '.join(had)}.")


def difference(one: Spec, other: Spec) -> str | None:
    """What keeps episodes of the two apart, if anything. Parameters and solver settings do not."""

    def described(spec: Spec) -> dict[str, object]:
        named = {"sensors": spec.sensors, "actions": spec.actions, "quantities": spec.quantities}
        return {**named, "snapshot grid": spec.field, **_interface(spec)}

    theirs = described(other)
    return next((name for name, ours in described(one).items() if ours != theirs[name]), None)
