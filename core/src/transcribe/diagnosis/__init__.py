"""Looks into an installation: what is wrong with it, and how fast it is."""
