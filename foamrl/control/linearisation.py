"""The surrogate's closed loop, linearised about a state."""

import numpy as np
import torch
from torch import Tensor
from torch.func import jacrev

from foamrl.control.controller import Controller
from foamrl.control.latent_system import LatentSystem, Loop
from foamrl.control.linear_loop import LinearLoop, StateSpace

# In periods: how long a loop gets to come to rest, and the stretch at the end that shows whether it has.
SETTLING, AVERAGED = 25, 2
# The share of the data's motion that counts as rest.
AT_REST = 0.02
PLANT = ("latent", "ramp", "output", "cell")


def _array(values: Tensor) -> np.ndarray:
    return values.double().numpy()


def settle(system: LatentSystem, controller: Controller) -> tuple[Loop, bool]:
    """Where the loop ends without noise, from a good recorded state, and whether it has come to rest.

    Of a loop that goes on moving, it is the mean state.
    """
    state, steps = system.start_from(system.best[:1], torch.Generator()), system.spec.steps_in(SETTLING)
    loops, nothing = [state.loop], torch.zeros(1)
    for signals in system.outside(state, steps)[0]:
        command = controller(*system.seen(loops[-1]))
        loops.append(system.step(loops[-1], command, (signals, system.alive, nothing)))
    end = Loop(*map(torch.stack, zip(*loops[-system.spec.steps_in(AVERAGED) - 1 :], strict=True)))
    motion = end.latent.diff(dim=0).norm(dim=-1).mean(0).median()
    return Loop(*(part.mean(0) for part in end)), bool(motion < AT_REST * system.usual_motion)


def linearise(system: LatentSystem, controller: Controller, held: Loop, delay: float) -> list[LinearLoop]:
    """One loop for each ensemble member, about its one state in `held`.

    The plant's state begins with the latent state. Actions are in [-1, 1], and readings in their own units.
    """
    spec, sizes = system.spec, [getattr(held, name).shape[-1] for name in PLANT]
    actions, count = len(spec.actions), sum(sizes)
    state, command = torch.cat([getattr(held, name) for name in PLANT], -1), controller(*system.seen(held))
    outside = held.commands[..., -1, actions:], torch.ones(1), torch.zeros(1)

    def plant(change: Tensor) -> Tensor:
        parts = dict(zip(PLANT, (state + change[:count]).split(sizes, -1), strict=True))
        after = system.step(held._replace(**parts), command + change[count:], outside)
        reading = system.surrogate.sensors(parts["latent"], parts["ramp"]) * system.alive
        return torch.cat([*(getattr(after, name) for name in PLANT), reading], -1)[:, 0]

    loops = []
    for member, slopes in enumerate(_array(jacrev(plant)(torch.zeros(count + actions)))):
        seen = (part[member, 0] for part in system.seen(held))
        taps, echoes = (_array(part).transpose(1, 0, 2)[::-1] for part in jacrev(controller, (0, 1))(*seen))
        (a, b), (c, d) = (np.hsplit(rows, [count]) for rows in np.vsplit(slopes, [count]))
        loops.append(LinearLoop(StateSpace(a, b, c, d), taps, echoes[..., :actions] / spec.authority, delay))
    return loops
