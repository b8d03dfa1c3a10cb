"""The policy language: what a user allows, and which servers she trusts."""
