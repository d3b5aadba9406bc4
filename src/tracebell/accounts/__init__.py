"""Workspaces, projects, credentials, and who may do what."""
