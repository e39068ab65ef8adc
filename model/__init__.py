"""Shards to forecasts: the models, their trainer and the run folder."""

import os
import sys

if sys.platform == "darwin":  # there xgboost and torch each bring an OpenMP, and the two crash with more threads
    os.environ.setdefault("OMP_NUM_THREADS", "1")
