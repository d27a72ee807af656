"""Getting a case file ready, with no model: checking it, advising on it and splitting it."""
