//! Input past each stated limit, for the tests and the benchmark.

use super::{Done, Lab, needs};

pub struct Oversized {
    pub command: &'static str,
    pub name: &'static str,
    /// A shell line that prints it.
    line: &'static str,
    /// Part of the message.
    limit: &'static str,
}

/// `bundle FLAG` makes a bundle file of the manifest on its input, and `times N TEXT` numbers the `&` in each line.
const FUNCTIONS: &str = r#"
bundle() { cat > manifest.cbor; tar --format ustar -c manifest.cbor | zstd -q "$@"; rm manifest.cbor; }
times() { seq "$1" | sed "s|.*|$2|"; }
repeat() { head -c "$1" /dev/zero | tr '\0' "$2"; }
subject() { echo 'subjects.a.run = "echo {n}"'; }
"#;

const fn import(name: &'static str, line: &'static str, limit: &'static str) -> Oversized {
    Oversized { command: "import", name, line, limit }
}

const fn record(name: &'static str, line: &'static str, limit: &'static str) -> Oversized {
    Oversized { command: "record", name, line, limit }
}

pub const ALL: &[Oversized] = &[
    import("9 GB", "truncate -s 9G input", "128 MiB"),
    import("130 MiB, gzipped", "head -c 13M /dev/zero | gzip -1 > part; cat part{,,,,,,,,,}", "128 MiB"),
    import("rows", "echo tool,time; yes a,1 | head -n 1000001", "1000000 rows"),
    import("JSON lines", r#"yes '{"time": 1}' | head -n 1000001"#, "1000000 rows"),
    import("JSON values", r#"echo '{"times": ['; yes 1, | head -n 5000001"#, "5000000 values"),
    import("JSON nesting", r#"echo '{"a":'; repeat 1M '['"#, "recursion limit"),
    import("columns", "seq -s , 2001", "2000 columns"),
    import(
        "columns, in 100 MB from Windows",
        r#"yes "$(seq -f %050.0f -s , 2001)"$'\r' | head -n 1000"#,
        "2000 columns",
    ),
    import("cells of a table", "echo tool,input,time; times 999000 a,i\\&,1.5", "100000 cells"),
    import("cells in JSON lines", r#"times 900000 '{"input": "i&", "time": 1.5}'"#, "100000 cells"),
    import("quantities of a table", "echo tool,metric,value; times 100000 a,m\\&,1.5", "2000 quantities"),
    import("Go benchmarks", "times 999999 'BenchmarkN& 10 5 ns/op'", "100000 cells"),
    import(
        "hyperfine's commands",
        r#"echo '{"results": ['; times 100001 '{"command": "c&", "times": [1]},'; echo '{"command": "c", "times": [1]}]}'"#,
        "100000 cells",
    ),
    import("a manifest of 300 MB", "head -c 300M /dev/zero | bundle", "16 MiB"),
    import("CBOR items", r"(printf '\x9a\0\xf0\0\0'; head -c 15M /dev/zero) | bundle", "8000000 items"),
    import("CBOR nesting", r"repeat 15M '\201' | bundle", "32 levels"),
    import("zstd window", "echo | bundle --long=30", "too much memory"),
    record("9 GB", "truncate -s 9G input", "16 MiB"),
    record("TOML nesting, in 15 MB", "echo -n 'name = '; repeat 15M '['", "recurs"),
    record("instances, in 15 MB", "subject; times 500000 'instances.i&.n = &'", "100000"),
    record("cells", r#"times 5000 'subjects.s&.run = "echo {n}"'; times 5000 'instances.i&.n = &'"#, "100000 cells"),
    record("levels", r#"subject; echo "factors.n = [$(seq -s , 2000000)]""#, "2000 levels"),
    record("values", r#"subject; times 90000 'values.v& = "mean(time) + &"'"#, "2000 values"),
    record("a formula's length", r#"subject; echo "values.v = '$(seq -s + 1000000)'""#, "16"),
    record("a formula's nesting", r#"subject; echo "values.v = '$(repeat 8000 '(')1$(repeat 8000 ')')'""#, "32"),
];

impl Oversized {
    pub fn make(&self, lab: &Lab) {
        needs("zstd", "zstd");
        lab.sh(&format!("{FUNCTIONS} ({}) > input", self.line));
    }

    pub fn offer(&self, lab: &Lab) -> Done {
        let flag = if self.command == "record" { "--spec" } else { "" };
        lab.try_sh(&format!("ulimit -d 196608; evarc {} {flag} input", self.command))
    }

    pub fn is_refusal(&self, done: &Done) -> bool {
        matches!(done.status.code(), Some(2 | 125)) && done.stderr.contains(self.limit)
    }
}
