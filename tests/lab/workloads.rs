//! Experiments of a realistic size, for the tests and the benchmark.

use super::{Lab, needs};

pub const TRAIN: [&str; 2] = ["python3", "train.py"];
pub const BUILD: [&str; 3] = ["sh", "-c", "make -s && ./program < numbers > sums"];
pub const PARALLEL_BUILD: [&str; 3] = ["sh", "-c", "make -s -j2 && ./program < numbers > sums"];
pub const READ_FILE: &str = "cat data | tail -c 1";
pub const READ_FILES: &str = "find data -type f -exec cat {} + | tail -c 1";

const TRAINING_SCRIPT: &str = r#"
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

table = pd.read_csv("data.csv")
models = {"forest": RandomForestClassifier(30, random_state=1), "logistic": LogisticRegression()}
scores = {name: cross_val_score(model, table[["x", "y", "z"]], table["label"]) for name, model in models.items()}
pd.DataFrame(scores).to_csv("results.csv")
print(f"accuracy {scores['forest'].mean():.4f}")
"#;

/// Gives the trials' own time and memory a tolerance that no load reaches. Without it, a replay with trials diverges
/// if the machine has become busier or quieter since the recording.
pub fn calm(spec: &str) -> String {
    let tables = ["time", "cpu_time", "memory"].map(|name| format!("[quantities.{name}]\nabsolute_tolerance = 1e12\n"));
    format!("{spec}\n{}", tables.concat())
}

/// Rows whose label follows their features, but for one in `noise`.
pub fn table(noise: u32) -> String {
    let row = |n: u32| {
        let (x, y, z) = (n * 37 % 101, n * 53 % 89, n * 71 % 97);
        format!("{x},{y},{z},{}\n", u8::from((x + y > 95) != n.is_multiple_of(noise)))
    };
    format!("x,y,z,label\n{}", (1..=600).map(row).collect::<String>())
}

/// A scikit-learn and pandas script that reads data.csv and writes results.csv.
pub fn training(lab: Lab) -> Lab {
    let found =
        lab.try_sh("python3 -c 'from importlib.util import find_spec as f; assert f(\"sklearn\") and f(\"pandas\")'");
    assert!(found.status.success(), "run tests/run, or `apt-get install python3-sklearn python3-pandas`");
    lab.with_file("train.py", TRAINING_SCRIPT).with_file("data.csv", table(13))
}

/// Fifty C files, whose program reads `numbers` and writes `sums`.
pub fn c_project(lab: Lab) -> Lab {
    c_project_of(lab, 50)
}

pub fn c_project_of(lab: Lab, files: u32) -> Lab {
    needs("make", "make");
    needs("gcc", "gcc");
    let includes = "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n";
    for n in 1..files {
        lab.write(
            format!("part{n}.c"),
            format!("{includes}double part{n}(double x) {{ return sqrt(x + {n}) / {n}; }}\n"),
        );
    }
    let declarations: String = (1..files).map(|n| format!("double part{n}(double);\n")).collect();
    let sum: String = (1..files).map(|n| format!(" + part{n}(x)")).collect();
    let main = format!("int main(void) {{ for (double x; scanf(\"%lf\", &x) == 1;) printf(\"%f\\n\", 0{sum}); }}\n");
    lab.with_file("main.c", format!("{includes}{declarations}{main}"))
        .with_file("Makefile", "CFLAGS = -O2\nprogram: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^ -lm\n")
        .with_file("numbers", "1 2 3\n")
}

/// The file `data`: rows of random numbers, which zstd packs to about half.
pub fn gigabytes(lab: Lab, count: u32) -> Lab {
    needs("python3", "python3");
    lab.sh(&format!(
        "python3 -c \"
import random, sys
digits = bytes(b'0123456789,0123456789.01234567\\n9'[byte % 32] for byte in range(256))
for _ in range(1000 * {count}): sys.stdout.buffer.write(random.randbytes(10**6).translate(digits))\" > data"
    ));
    lab
}

/// The folder `data`, whose files have 1.5 kB each.
pub fn small_files(lab: Lab, count: u32) -> Lab {
    lab.sh(&format!("mkdir data; seq {} | split -a 5 -l 180 - data/", 180 * count));
    lab
}

/// A table of two subjects on fifty instances.
pub fn timings(rows: u32) -> String {
    let row = |n: u64| format!("s{},i{},{}\n", n % 2, n / 2 % 50, 1000 + n * n % 977);
    format!("subject,instance,time (us)\n{}", (1..=rows.into()).map(row).collect::<String>())
}
