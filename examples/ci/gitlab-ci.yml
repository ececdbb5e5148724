# Copy into .gitlab-ci.yml, and set these under Settings > CI/CD > Variables:
#   AMPFIX_SOURCE  where your copy of ampfix is: a path, or git+https://HOST/OWNER/ampfix.git@COMMIT
#   GITLAB_TOKEN   a project access token with the api scope and the Developer role; mask and
#                  protect it. CI_JOB_TOKEN cannot open merge requests.
.ampfix:
  image: python:3.12
  before_script:
    - pip install "$AMPFIX_SOURCE"

ampfix-check:
  extends: .ampfix
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - ampfix check

ampfix-merge-request:
  extends: .ampfix
  resource_group: ampfix
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - ampfix pr --label mixed-precision
