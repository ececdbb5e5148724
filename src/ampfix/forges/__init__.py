"""GitHub, GitLab and Gitea behind one protocol. Nothing here knows about fixes."""
