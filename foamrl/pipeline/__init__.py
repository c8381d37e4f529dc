"""The run folder, the stages, and the rounds that join them."""
