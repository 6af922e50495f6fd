"""Hierarchical LDA: a tree of topics under the nested Chinese restaurant process."""
