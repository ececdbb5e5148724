# Copy into .gitlab-ci.yml, and set these under Settings > CI/CD > Variables:
#   AMPFIX_SOURCE  where your copy of ampfix is: a path, or git+https://HOST/OWNER/ampfix.git@COMMIT
#   GITLAB_TOKEN   a project access token with the api scope and the Developer role; mask and
#                  protect it. CI_JOB_TOKEN cannot open merge requests.
#   AMPFIX_REPAIR  optional: a script and its arguments, such as `train.py --lr 0.1`. The merge
#                  request then holds a repair, with its proof. This RUNS the script.
# The jobs are in the stage `test`. If your `stages` lack it, give .ampfix one of yours.
.ampfix:
  image: python:3.12
  before_script:
    - pip install "$AMPFIX_SOURCE"

# This job has no rules, so it joins the pipelines that the project has already. Do not give it one
# for merge_request_event unless your tests have it too: GitLab would start a merge request
# pipeline for ampfix alone, and let that one decide whether the request can be merged.
ampfix-check:
  extends: .ampfix
  script:
    - ampfix check --report gitlab=gl-code-quality-report.json
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality-report.json

ampfix-merge-request:
  extends: .ampfix
  resource_group: ampfix
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $AMPFIX_REPAIR == null
  script:
    - ampfix pr --label mixed-precision

# The runner needs no GPU.
ampfix-repair:
  extends: .ampfix
  resource_group: ampfix
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $AMPFIX_REPAIR != null
  script:
    - pip install -r requirements.txt # Whatever your script needs.
    - git remote set-url origin "$CI_PROJECT_URL.git" # The runner's URL holds the job's token.
    - ampfix pr --label mixed-precision --repair "$AMPFIX_REPAIR" --python python
