"""A project folder: its files, the addresses of its servers, and its environment variables."""
