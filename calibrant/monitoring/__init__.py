"""The nightly run: what it takes in, its history, checks, challengers and alerts."""
