"""Plugins, devices and plans. This package is the only caller of hooks."""
