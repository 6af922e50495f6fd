"""What each fitted model found, as plain named values. Reports are made from these alone."""
