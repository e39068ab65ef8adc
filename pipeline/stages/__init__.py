"""Graphs, degrees and snapshots, the order of the stages, and where they run."""
