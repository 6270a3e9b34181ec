"""Tables into figures, and figures into pages. Nothing here computes a statistic."""
