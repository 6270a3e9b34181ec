"""Models that a team already has: opened, matched to a table, converted and recalibrated."""
