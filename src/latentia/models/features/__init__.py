"""Models on the Indian buffet process: any number of features for each row."""
