"""From audio to windows to batches to segments."""
