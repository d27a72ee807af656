"""The calls that an application makes to models by its own SDK, brought into its run."""
