# shellcheck shell=sh
# An error that is logged to MLflow's database under a random run id, and never printed.
from_conda
runs env MLFLOW_DISABLE_TELEMETRY=true python track.py
has_file track.py << 'END'
import os, random, statistics
import mlflow

random.seed(1)
noise = float(os.environ.get("NOISE", 1))
mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run():
    for step in range(5):
        mlflow.log_metric("error", statistics.fmean(abs(random.gauss(0, noise)) for _ in range(1000)), step)
END
change_variable NOISE=3
figure() { sqlite3 project/mlflow.db 'SELECT value FROM latest_metrics'; }
