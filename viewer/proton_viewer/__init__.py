"""Queries and views of profiles."""
