"""Flights, by route and months."""
