"""Code that runs at a provider, which sees only shapes and shares."""
