"""A project's folders, the addresses of its servers, and its environment."""
