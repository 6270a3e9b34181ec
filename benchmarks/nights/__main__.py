"""Run the named studies of the nightly run, or else all of them.

python -m benchmarks.nights [quiet] [power] [sudden] [replays] [accidents] [scale]
"""

import sys

from benchmarks.nights.accidents import accidents
from benchmarks.nights.detection import power, quiet, sudden
from benchmarks.nights.replays import replays
from benchmarks.nights.scale import scale

studies = {study.__name__: study for study in (quiet, power, sudden, replays, accidents, scale)}
for name in sys.argv[1:] or studies:
    studies[name]()
