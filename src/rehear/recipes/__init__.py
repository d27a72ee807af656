"""What a recipe is: the code under test, its context, and how it is found and fingerprinted."""
