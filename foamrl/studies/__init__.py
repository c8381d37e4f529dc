"""The paper's comparisons of models, on any episodes."""
