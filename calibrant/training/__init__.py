"""How models are trained, blended and calibrated."""
