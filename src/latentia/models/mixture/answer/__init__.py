"""Summarising the draws: one best answer, its profiles, and predictions."""
