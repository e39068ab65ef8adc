"""Scores of forecasts against what happened."""
