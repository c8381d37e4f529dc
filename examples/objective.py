"""Burgers with a cost on actuation, given as a Python function of tensors."""

import foamrl


def frugal(quantities, action):
    # The sources are off at the action -0.5.
    return -10 * quantities["error"] - 0.05 * (action + 0.5).abs().sum(-1)


results = foamrl.run("burgers", "runs/frugal", quick=True, objective=frugal)
print(f"Return {results['controlled']['return']:.1f}, against {results['uncontrolled']['return']:.1f}")
