"""Real systems: the spec, the environments, and rollouts on them."""
