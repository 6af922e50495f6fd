"""For each model: its state, moves, start, sampler, predictions and estimator."""
