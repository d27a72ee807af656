"""Learning a local model from labelled cases, or from another model's recorded answers."""
