"""A fitted model's answer, as words, tables, figures and one HTML page."""
