"""Searches and cuts in road networks, for Splinter's routing application."""
