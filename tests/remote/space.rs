//! Pulls into a store whose disk is too small.

use crate::lab::{Done, Lab};
use crate::server::Server;
use crate::{latest, record};

/// A bundle file finds the repeats in `noise`, and would be small.
fn author_of_random_data(size: &str) -> Lab {
    let lab = Lab::new();
    lab.sh(&format!("head -c {size} /dev/urandom > data"));
    record(&lab, "sum");
    lab
}

/// The disk has 16 MiB, of which one is to stay free. Afterwards it has to take half of that.
fn pull_onto_a_small_disk(lab: &Lab, address: &str) -> Done {
    let script = format!(
        "mkdir -p ../disk && mount -t tmpfs -o size=16m none ../disk || exit
        evarc --store ../disk/store pull '{address}'
        code=$?
        head -c 512K /dev/zero > ../disk/other && exit $code"
    );
    lab.write("pull.sh", script);
    lab.try_sh("unshare -Urm bash pull.sh")
}

fn serving_the_bundle(lab: &Lab) -> Server {
    lab.sh("evarc export sum -o sum.evarc");
    let file = std::fs::read(lab.path("sum.evarc")).unwrap();
    Server::plain(move |request| request.serve(&file))
}

#[test]
fn a_pull_or_download_that_does_not_fit_leaves_room_on_the_disk() {
    let lab = author_of_random_data("20M");
    lab.sh("evarc push sum ../remote");
    let server = serving_the_bundle(&lab);
    for address in ["../remote", &format!("http://{}/b", server.address)] {
        pull_onto_a_small_disk(&lab, address).refused(2, "space ran out");
    }
}

#[test]
fn a_download_that_cannot_be_unpacked_for_lack_of_space_is_not_taken_for_another_bundle() {
    let lab = author_of_random_data("10M");
    let server = serving_the_bundle(&lab);
    let done = pull_onto_a_small_disk(&lab, &format!("http://{}/b#id={}", server.address, latest(&lab)));
    done.refused(2, "space ran out");
    assert!(!done.stderr.contains("the expected digest"), "{done:?}");
}
