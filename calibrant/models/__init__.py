"""What a stored model needs to score: its encoder, scorer and calibrator, and its files."""
