"""The fence around one universe, built with bubblewrap or Docker."""
