"""A model as one SQL query, for SQLite, PostgreSQL or DuckDB."""
