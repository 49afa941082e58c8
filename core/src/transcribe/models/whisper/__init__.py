"""Whisper (Radford et al., 2022), in every size."""
