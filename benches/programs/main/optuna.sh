# shellcheck shell=sh
# A seeded search that reports on stderr alone. The change raises the floor of what it minimises.
from_conda
runs python search.py
has_file search.py << 'END'
import os
import optuna

floor = float(os.environ.get("FLOOR", 1))
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
study.optimize(lambda trial: floor + (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=20)
END
change_variable FLOOR=3
figure() { awk '/Best is trial/ { print $NF + 0 }' stderr; }
