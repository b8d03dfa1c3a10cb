"""Code that runs on the analyst's machine, and alone touches secrets."""
