"""Sampling a mixture. Nothing here knows a particular likelihood."""
