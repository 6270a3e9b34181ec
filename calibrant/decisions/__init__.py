"""What a person needs to act on one prediction: reasons, what-ifs and how sure it is."""
