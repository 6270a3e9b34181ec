"""From the file that a user has to arrays that a model can use."""
