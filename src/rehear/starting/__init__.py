"""The first steps, which draw on the catalog: the demo, a new project, and what each recipe is."""
