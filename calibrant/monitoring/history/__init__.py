"""This package keeps all that a model's nights have seen. It is a stored format."""
