"""A model at work: scoring files in batches, and exports."""
