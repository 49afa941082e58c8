"""Runs splits of a graph on a device that is written in Python."""
