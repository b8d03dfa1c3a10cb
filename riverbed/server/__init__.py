"""What runs on the operator's machine, outside the app: universes and their broker."""
