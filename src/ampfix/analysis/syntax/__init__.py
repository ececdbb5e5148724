"""Syntax trees, scopes, imports, the word index and control flow."""
