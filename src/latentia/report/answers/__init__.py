"""What each model has to say. One file a model."""
