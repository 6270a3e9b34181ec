"""This package holds the nightly watch: its history, checks, challengers and alerts."""
