# shellcheck shell=sh
# Google Benchmark's table. The change searches a sorted vector from its start.
runs ./search --benchmark_min_time=0.2
has_file search.cc << 'END'
#include <algorithm>
#include <benchmark/benchmark.h>
#include <cstdlib>
#include <numeric>

static void Search(benchmark::State& state) {
    std::vector<int> items(4096);
    std::iota(items.begin(), items.end(), 0);
    bool linear = std::getenv("LINEAR");
    for (auto _ : state)
        benchmark::DoNotOptimize(linear ? std::find(items.begin(), items.end(), 3000)
                                        : std::lower_bound(items.begin(), items.end(), 3000));
}
BENCHMARK(Search);
BENCHMARK_MAIN();
END
build g++ -O2 -o search search.cc -lbenchmark
change_variable LINEAR=1
figure() { awk '$1 == "Search" { print $2 }' stdout; }
