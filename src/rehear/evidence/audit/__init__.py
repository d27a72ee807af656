"""Working evidence out again from its raw responses, offline."""
