"""This package trains base models, calibrates them, and stores the result."""
