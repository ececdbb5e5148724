name: ampfix
description: Find mixed-precision hazards in Keras, TensorFlow and PyTorch code, or fix them in a pull request
branding:
  icon: zap
  color: orange

inputs:
  mode:
    description: "`check` annotates the code; `pr` keeps a pull request of fixes open"
    default: check
  paths:
    description: One a line. For `check`, files and folders; for `pr`, checkouts and URLs
    default: ""
  args:
    description: More options, split at white space, such as `--unsafe --ignore pin-output`
    default: ""
  fail-on-findings:
    description: For `check`, whether findings fail the step. Errors always do
    default: "true"
  since:
    description: For `check`, a git revision whose findings are not reported again
    default: ""
  sarif-file:
    description: For `check`, a file to write SARIF to as well
    default: ""
  token:
    description: For `pr`, the token to use in place of the workflow's own
    default: ""
  base:
    description: For `pr`, the branch to fix, if not the default branch
    default: ""
  draft:
    description: For `pr`, whether to open a draft
    default: "false"
  labels:
    description: For `pr`, labels, separated by commas or line breaks
    default: ""
  repair:
    description: >-
      For `pr`, a script and its arguments to RUN, such as `train.py --lr 0.1`. The pull request
      then holds a repair, with its proof. No GPU is needed
    default: ""
  python:
    description: For `repair`, the interpreter that has the program's packages
    default: python
  python-version:
    description: The Python that runs ampfix. The job's own Python is not changed
    default: "3.12"

outputs:
  findings:
    description: From `check`, `true` if there are findings or unreadable files, else `false`
    value: ${{ steps.check.outputs.findings }}
  outcome:
    description: From `pr`, what happened to the first repository, such as `opened`
    value: ${{ steps.report.outputs.outcome }}
  url:
    description: From `pr`, the first repository's pull request, if it has one
    value: ${{ steps.report.outputs.url }}
  report:
    description: From `pr`, the path of the JSON report on every repository
    value: ${{ steps.report.outputs.report }}

# Inputs reach the shell only as variables, so none of them can become a command.
runs:
  using: composite
  steps:
    - id: inputs
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        DRAFT: ${{ inputs.draft }}
        FAIL: ${{ inputs.fail-on-findings }}
        REPAIR: ${{ inputs.repair }}
      run: |
        refuse() { echo "::error title=ampfix::$1"; exit 2; }
        [[ $MODE =~ ^(check|pr)$ ]] || refuse "mode must be check or pr"
        [[ -z $REPAIR || $MODE == pr ]] || refuse "repair needs mode: pr"
        [[ $DRAFT =~ ^(true|false)$ ]] || refuse "draft must be true or false"
        [[ $FAIL =~ ^(true|false)$ ]] || refuse "fail-on-findings must be true or false"

    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # -I keeps a venv.py or pip.py in the checkout from being imported.
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/ampfix"
        bin=$RUNNER_TEMP/ampfix/bin
        [[ -d $bin ]] || bin=$RUNNER_TEMP/ampfix/Scripts
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "bin=$bin" >>"$GITHUB_OUTPUT"

    - id: check
      if: inputs.mode == 'check'
      shell: bash
      env:
        BIN: ${{ steps.install.outputs.bin }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        FAIL: ${{ inputs.fail-on-findings }}
        SARIF: ${{ inputs.sarif-file }}
        SINCE: ${{ inputs.since }}
      run: |
        read -r -d '' -a words <<<"$ARGS" || true
        # A checkout has one commit by default. If the fetch fails, ampfix says what is missing.
        if [[ $SINCE == [!-]* && $SINCE != *:* ]] && ! git cat-file -e "$SINCE^{commit}" 2>/dev/null &&
          [[ $(git rev-parse --is-shallow-repository 2>/dev/null) == true ]]; then
          git fetch --quiet --no-tags --depth=1 origin "${SINCE#origin/}" &&
            SINCE=$(git rev-parse FETCH_HEAD)
        fi
        [[ -z $SINCE ]] || words+=("--since=$SINCE")
        [[ -z $SARIF ]] || words+=("--report=sarif=$SARIF")
        [[ -z $GITHUB_STEP_SUMMARY ]] || words+=("--report=markdown=$GITHUB_STEP_SUMMARY")
        words+=(--)
        while read -r path; do [[ -z $path ]] || words+=("$path"); done <<<"$PATHS"
        status=0
        "$BIN/ampfix" check --format github "${words[@]}" || status=$?
        ((status < 2)) || exit "$status"
        if ((status)); then findings=true; else findings=false; fi
        echo "findings=$findings" >>"$GITHUB_OUTPUT"
        [[ $FAIL == false ]] || exit "$status"

    # As GITHUB_TOKEN, the workflow's token goes to this server only, whatever `paths` names.
    - id: pr
      if: inputs.mode == 'pr'
      shell: bash
      env:
        BIN: ${{ steps.install.outputs.bin }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        BASE: ${{ inputs.base }}
        DRAFT: ${{ inputs.draft }}
        LABELS: ${{ inputs.labels }}
        REPAIR: ${{ inputs.repair }}
        PROGRAM_PYTHON: ${{ inputs.python }}
        AMPFIX_TOKEN: ${{ inputs.token }}
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        read -r -d '' -a words <<<"$ARGS" || true
        [[ -z $BASE ]] || words+=("--base=$BASE")
        [[ $DRAFT == false ]] || words+=(--draft)
        [[ -z $REPAIR ]] || words+=("--repair=$REPAIR" "--python=$PROGRAM_PYTHON")
        while read -r label; do [[ -z $label ]] || words+=("--label=$label"); done <<<"$LABELS"
        words+=(--)
        while read -r path; do [[ -z $path ]] || words+=("$path"); done <<<"$PATHS"
        report=$(mktemp "$RUNNER_TEMP/ampfix-report.XXXXXX")
        echo "report=$report" >>"$GITHUB_OUTPUT"
        # With `exec`, no shell that holds the tokens is left beside the repository's program.
        exec "$BIN/ampfix" pr --format json "${words[@]}" >"$report"

    - id: report
      if: always() && steps.pr.outputs.report != ''
      shell: bash
      env:
        BIN: ${{ steps.install.outputs.bin }}
        REPORT: ${{ steps.pr.outputs.report }}
      run: |
        [[ -s $REPORT ]] || exit 0
        "$BIN/python" -I - "$REPORT" <<'PY'
        import json, os, sys
        from ampfix.bot.markdown import code, link, prose
        rows = json.load(open(sys.argv[1], encoding="utf-8"))["repositories"]
        for row in rows:
            print("ampfix:", row["outcome"], row["url"] or "")
        with open(os.environ.get("GITHUB_STEP_SUMMARY") or os.devnull, "a", encoding="utf-8") as page:
            print("## ampfix\n", file=page)
            for row in rows:
                outcome = link(row["outcome"], row["url"]) if row["url"] else row["outcome"]
                print(f"- {code(row['repository'])}: {outcome}. {prose(row['detail'])}", file=page)
        with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
            print(f"outcome={rows[0]['outcome']}\nurl={rows[0]['url'] or ''}", file=outputs)
            print(f"report={sys.argv[1]}", file=outputs)
        PY
