"""Predict the responses from the forces alone."""
