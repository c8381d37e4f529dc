"""Set a system up in the same way wherever its episodes are to run."""

from foamrl.config import Flow
from foamrl.systems.calibration import calibrate
from foamrl.systems.live import LiveSystem


def measure(live: LiveSystem, system: object, steady_time: float) -> None:
    """Fill in the spec. The search for a flow's steady state gets at most `steady_time` of flow."""
    still = calibrate(live)
    if isinstance(system, Flow) and steady_time:
        from foamrl.systems.base_flow import examine
        from foamrl.systems.flow import FlowSystem

        assert isinstance(live, FlowSystem)
        examine(live, still, steady_time)


def cheapest(owns: list[LiveSystem]) -> list[LiveSystem]:
    """Each system's draft, or the systems themselves unless all have one."""
    from foamrl.systems.drafting import open_draft
    from foamrl.systems.flow import FlowSystem

    drafts: list[LiveSystem] = []
    for own in owns:
        if not (draft := open_draft(own) if isinstance(own, FlowSystem) else None):
            return owns
        own.spin_up_time += draft.spin_up_time
        drafts.append(draft)
    return drafts
