"""Choosing a model: from the kinds of the columns to a likelihood."""
