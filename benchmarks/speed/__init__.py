"""rehear beside its peers, on the same work and in the same run."""
