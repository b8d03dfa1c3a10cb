"""The code that runs in the visitor's browser, and its assembly into two documents."""
