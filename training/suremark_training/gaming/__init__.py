"""Synthetic texts that try to gain credit without earning it: some to train on, and others to test with."""
