# Copy this to .github/workflows/. It spends tokens, so it runs only when someone starts it, and it blocks nothing.
name: Recommendation quality

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  compare-models:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    continue-on-error: true
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project, with rehear among its dependencies
        run: pip install .
      # Add your own --prompt and --fixtures to both commands.
      - name: Record what is asked
        run: rehear recs prepare
      - name: Ask the models
        run: rehear recs run --model openai:gpt-6-luna --model anthropic:claude-haiku-4-5
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - name: Keep the evidence
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: recommendation-quality
          path: evaluation-results/recommendation-quality
          retention-days: 14
