"""What every layer shares: compilation, random draws, errors and input checks."""
