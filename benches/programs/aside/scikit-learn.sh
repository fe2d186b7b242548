# shellcheck shell=sh
# A grid search with timed folds, a table of results and a pickled model. The change shuffles the labels.
from_conda
runs python search.py
has_file search.py << 'END'
import os
import joblib, numpy, pandas
from sklearn import datasets, model_selection, svm

x, y = datasets.load_digits(return_X_y=True)
x, y = x[:400], y[:400]
if "SHUFFLE" in os.environ:
    y = numpy.random.default_rng(1).permutation(y)
search = model_selection.GridSearchCV(svm.SVC(), {"C": [1, 10]}, cv=3, verbose=3).fit(x, y)
pandas.DataFrame(search.cv_results_).to_csv("results.csv")
joblib.dump(search.best_estimator_, "model.joblib")
print("accuracy", search.best_score_)
END
change_variable SHUFFLE=1
figure() { awk '$1 == "accuracy" { print $2 }' stdout; }
