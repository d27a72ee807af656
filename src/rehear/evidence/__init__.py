"""Evidence that lives in a repository: baselines, checks, acceptance, the audit and the catalog's pages."""
