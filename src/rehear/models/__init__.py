"""Talking to models: providers' wire formats, transports, retries and the embedded model."""
