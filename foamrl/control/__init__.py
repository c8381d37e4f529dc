"""The latent environments, the learners and the controller."""
