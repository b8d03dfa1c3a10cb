"""What the server runs. Nothing here imports the owner's code, or can open a secret key."""
