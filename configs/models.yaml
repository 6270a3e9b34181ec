# Setting, searching and bringing your own models, on the demo's table.
name: credit-models

data:
  path: ../calibrant/demo/credit_data.csv
  target: Status
  positive: bad

models:
  logistic:                # A built-in model, as it comes.
  forest:
    n_estimators: 200      # Any hyperparameter of its scikit-learn estimator.
  pruned:
    estimator: tree        # A built-in model under a name of your own.
    search:                # Tried inside each fold, so out-of-fold scores stay honest.
      min_samples_leaf: [20, 50, 100]
  linear_svm:
    estimator: sklearn.svm.LinearSVC  # Any classifier class, by its import path.
    C: 0.1
  blend:                   # A weighted sum of the other listed models.

calibrators: [raw, platt, beta]

explain:
  candidates: winner
  background: kmeans
  ids: [1, 2]              # Row numbers, since this table has no id column.
