# Copy to .github/workflows/ampfix.yml. Replace OWNER/ampfix with where your copy of ampfix is,
# and pin it to a commit.
name: ampfix

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Annotates the lines of a pull request, and fails if it brings new findings.
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: OWNER/ampfix@main
        with:
          since: HEAD^ # The checkout is a merge, whose first parent is the base branch.

  # Lists the default branch's findings under code scanning.
  scan:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/ampfix@main
        with:
          sarif-file: ampfix.sarif
          fail-on-findings: false
      - uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ampfix.sarif
          category: ampfix

  # Keeps one pull request of fixes open. The repository's settings must allow Actions to create
  # pull requests.
  pr:
    if: github.event_name != 'pull_request' && vars.AMPFIX_REPAIR == ''
    runs-on: ubuntu-latest
    concurrency: ampfix-pr
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/ampfix@main
        with:
          mode: pr
          labels: mixed-precision

  # If the repository's variable AMPFIX_REPAIR holds a script and its arguments, such as
  # `train.py --lr 0.1`, this RUNS it, and the pull request holds a repair with its proof. The
  # runner needs no GPU.
  repair:
    if: github.event_name != 'pull_request' && vars.AMPFIX_REPAIR != ''
    runs-on: ubuntu-latest
    concurrency: ampfix-pr
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # Otherwise the script could read the token from the checkout.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # Whatever your script needs.
      - uses: OWNER/ampfix@main
        with:
          mode: pr
          repair: ${{ vars.AMPFIX_REPAIR }}
          labels: mixed-precision
