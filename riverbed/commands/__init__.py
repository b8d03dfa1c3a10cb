"""The commands, by who runs them. Each imports its machinery only when it runs."""
