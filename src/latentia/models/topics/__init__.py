"""Topic models: flat and tree-shaped."""
