"""The one way in: files, tables, corpora and similarities, checked and aligned."""
