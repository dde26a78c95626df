"""Tries small edits on a copy of the project, and keeps those that the compiler confirms."""
