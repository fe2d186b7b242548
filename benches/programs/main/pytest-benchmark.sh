# shellcheck shell=sh
# A table whose columns widen with its figures. The change looks numbers up in a list, not a set.
from_conda
runs pytest -q --benchmark-max-time=0.2 test_lookup.py
has_file test_lookup.py << 'END'
KNOWN = set(range(100))

def test_lookup(benchmark):
    assert benchmark(lambda: sum(n in KNOWN for n in range(200))) == 100
END
change_file test_lookup.py 's/= set/= list/'
figure() { awk '/^test_lookup/ { print $2 }' stdout; }
