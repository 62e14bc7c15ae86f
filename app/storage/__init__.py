"""Runs as files: .heed, JSON, CSV and .npy."""
