"""Hidden causes of yes/no signs, combined by noisy-OR."""
