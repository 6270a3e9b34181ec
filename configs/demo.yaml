# The job of `calibrant demo`, as a config. Paths are read from this file's folder.
#
#   calibrant run --config configs/demo.yaml
#   prefect deployment run 'calibrate/on-demand' -p config=configs/demo.yaml --watch
name: credit

data:
  path: ../calibrant/demo/credit_data.csv
  target: Status
  positive: bad

evaluation:
  subgroups: [Job, Age]  # Calibration is checked inside each job, and each quarter of the ages.
  costs:                 # A bad loan costs three refused good ones, so act from 25% up.
    false_positive: 1
    false_negative: 3
