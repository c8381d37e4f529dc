"""A policy of your own for the cylinder, validated like any other."""

import foamrl


def oppose(pressures):
    """Turn in proportion to the pressure difference across the near wake."""
    return [2 * (pressures[0] - pressures[2])]


if __name__ == "__main__":
    results = foamrl.validate("runs/cylinder", policy=oppose)
    print(f"Drag reduction: {results['drag_reduction']:.2%}")
