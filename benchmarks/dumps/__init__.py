"""Simulated dumps of full size, for timing only. Accuracy on them means nothing."""
