"""The four end-to-end demos, across the containers."""
