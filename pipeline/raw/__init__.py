"""Bytes to rows: finds the raw files, cuts them into blocks, and reads tables and times."""
