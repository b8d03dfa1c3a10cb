"""What runs on the user's machine: her keys, her policies and her proxy."""
