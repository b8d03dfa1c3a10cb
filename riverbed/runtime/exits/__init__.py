"""Where user data may go, and what happens when it is about to go elsewhere."""
