# shellcheck shell=sh
# An executed notebook, with a timed cell and the kernel's time stamps.
from_conda
runs jupyter nbconvert --to notebook --execute walk.ipynb --output executed.ipynb
jq -n '{
    nbformat: 4, nbformat_minor: 4, metadata: {kernelspec: {name: "python3", display_name: "Python 3"}},
    cells: [$ARGS.positional[] | {cell_type: "code", metadata: {}, execution_count: null, outputs: [], source: .}]
}' --args \
    'import os, random, statistics; random.seed(1)' \
    '%time steps = [random.gauss(0, float(os.environ.get("SPREAD", 1))) for _ in range(50000)]' \
    'statistics.stdev(steps)' | has_file walk.ipynb
change_variable SPREAD=3
figure() { jq -r '.cells[2].outputs[0].data["text/plain"][0]' project/executed.ipynb; }
