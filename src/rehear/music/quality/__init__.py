"""How well a prompt and a model recommend artists: fixtures, prompts, the contract, captures and reports."""
