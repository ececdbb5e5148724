"""Keeps one pull request of fixes open on a repository. The rules are passed in."""
