"""The latent surrogate: encoders, dynamics, reward models, the observer, and their training."""
