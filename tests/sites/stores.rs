use crate::lab::{Lab, Machine};

#[test]
fn sixteen_processes_that_cannot_share_locks_record_into_one_store() {
    for machine in [Machine::NoLocks, Machine::LocalLocks] {
        let lab = Lab::new().on(machine);
        lab.sh("for n in $(seq 16); do evarc record --name r$n -- echo $n & all=\"$all $!\"; done
            evarc gc; for one in $all; do wait $one || exit; done");
        assert_eq!(lab.json(&["verify"])["bundles"].as_array().unwrap().len(), 16);
        lab.replay_of("r7", &[]).is("identical");
        lab.sh("evarc doctor && ! test -e ../store/index.sqlite");
    }
}

#[test]
fn a_store_that_an_overlay_refuses_as_a_layer_still_replays() {
    let lab = Lab::new();
    // The kernel stacks overlays two deep.
    let script = "set -e; cd ..; mkdir deep; mount -t tmpfs none deep; cd deep; mkdir 0 1 2 u1 u2 w1 w2
        mount -t overlay -o lowerdir=0,upperdir=u1,workdir=w1 none 1
        mount -t overlay -o lowerdir=1,upperdir=u2,workdir=w2 none 2
        export EVARC_STORE=$PWD/2/store; cd ../project; evarc record -- echo 1; evarc replay latest";
    lab.write("../stacked", script);
    let said = lab.sh("unshare -Urm sh ../stacked").stdout;
    assert!(said.contains("verdict      identical") && said.contains("path translation"), "{said}");
}
