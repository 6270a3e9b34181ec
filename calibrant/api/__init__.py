"""The names that `calibrant` exports, which programs may rely on for good."""
