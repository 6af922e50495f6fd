"""What every layer shares: messages, checks of options and memory, and safe writing."""
