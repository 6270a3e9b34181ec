"""False alarms, power, repair, safety and cost of the nightly run."""
