"""What a table's cells mean: numbers, dates, categories and classes, as a model's values."""
