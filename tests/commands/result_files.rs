//! Results in binary files, from the program that writes them to the verdict.

use crate::lab::Lab;

#[test]
fn a_sum_in_another_order_is_reproduced_and_another_sum_names_its_array() {
    let lab = Lab::new().with_env("TERMS", "0.1 0.2 0.3");
    lab.record_python(
        "import array, os, pickle, sqlite3\n\
         total = 0.0\n\
         for term in os.environ['TERMS'].split(): total += float(term)\n\
         header = b\"{'descr': '<f8', 'fortran_order': False, 'shape': (2,)}\"\n\
         start = b'\\x93NUMPY\\1\\0' + bytes([len(header), 0]) + header\n\
         open('sums.npy', 'wb').write(start + array.array('d', [1, total]).tobytes())\n\
         open('sums.pkl', 'wb').write(pickle.dumps({'total': total}))\n\
         sqlite3.connect('sums.db').executescript(f'CREATE TABLE sums AS SELECT {total!r} AS total')",
    );
    lab.replay(&["--env", "TERMS=0.3 0.2 0.1", "--no-explain"]).is("reproduced");
    let changed = lab.replay(&["--env", "TERMS=0.1 0.2", "--no-explain"]);
    for name in ["file:sums.npy", "file:sums.pkl", "file:sums.db"] {
        assert_eq!(changed.outcome(name)["verdict"], "diverged", "{name}");
    }
    let detail = changed.outcome("file:sums.npy")["detail"].to_string();
    assert!(detail.contains("1 of 2 elements moved, by up to 0.3"), "{detail}");
}
