"""Making decisions under a policy, in an application."""
