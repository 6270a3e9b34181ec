"""What `calibrant` exports. Programs rely on all of it for good, and on nothing below it."""
