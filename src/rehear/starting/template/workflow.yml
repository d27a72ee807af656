# It needs no secret and calls no model, so it also runs on pull requests from forks.
name: rehear
on: [push, pull_request]
permissions:
  contents: read
jobs:
  evidence:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # rehear is on no package index, so never install it by its name alone. Add whatever your recipes import.
      - run: INSTALL
      - run: rehear audit
      - run: rehear check --offline --markdown "$GITHUB_STEP_SUMMARY"
      - run: rehear docs --check
