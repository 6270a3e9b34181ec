"""Run the named studies of the nightly run, or else all of them.

python -m benchmarks.nights [quiet] [power] [sudden] [replays] [habits] [clean] [scale]
"""

import sys

from benchmarks.nights.detection import power, quiet, sudden
from benchmarks.nights.habits import clean, habits
from benchmarks.nights.replays import replays
from benchmarks.nights.scale import scale

studies = {each.__name__: each for each in (quiet, power, sudden, replays, habits, clean, scale)}
for name in sys.argv[1:] or studies:
    studies[name]()
