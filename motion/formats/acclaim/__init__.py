"""Acclaim's pair of files: a skeleton (ASF) and its motion (AMC)."""
