"""Where long work tells how far it is. A command shows it on standard error."""

import logging

progress = logging.getLogger("calibrant.progress")
