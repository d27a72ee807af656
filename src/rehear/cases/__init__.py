"""Reading, validating and fingerprinting labelled cases."""
