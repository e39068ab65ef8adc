"""The recommended forecaster: a distribution of growth for any cascade, at any age or at one fixed window."""
