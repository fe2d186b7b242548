//! Exported images, unpacked by real OCI tools and started by runc and in a bare chroot: no /proc, no ptrace, no namespaces.

mod lab;

use std::fs;
use std::path::PathBuf;

use lab::{Done, Lab, Replay, finish, is_root, needs, strings, workloads};
use serde_json::Value;

struct Container {
    lab: Lab,
    process: Value,
}

impl Container {
    /// Of the latest bundle, of which nothing else is left.
    fn of(lab: Lab) -> Self {
        ["skopeo", "umoci", "strace"].into_iter().for_each(|program| needs(program, program));
        lab.evarc(&["export", "latest", "--format", "oci", "-o", "../image.tar"]).succeeded();
        lab.sh("find . -mindepth 1 -delete; rm -rf ../store; cd ..
            skopeo --tmpdir tmp --insecure-policy copy -q oci-archive:image.tar oci:layout:latest");
        let mut unpack = std::process::Command::new("umoci");
        unpack.current_dir(lab.beside("")).arg("unpack").args((!is_root()).then_some("--rootless"));
        finish(unpack.args(["--image", "layout", "container"])).succeeded();
        let config: Value = serde_json::from_slice(&fs::read(lab.beside("container/config.json")).unwrap()).unwrap();
        Self { process: config["process"].clone(), lab }
    }

    /// Where a file of the project is.
    fn path(&self, name: &str) -> PathBuf {
        self.lab.beside("container/rootfs").join(self.lab.path(name).strip_prefix("/").unwrap())
    }

    fn texts(&self, field: &str) -> Vec<&str> {
        self.process[field].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
    }

    /// `mounts` is a shell line that may use `$root`.
    fn run(&self, mounts: &str, command: &[&str]) -> Done {
        let calls = self.lab.beside("calls");
        let mut start = std::process::Command::new("unshare");
        start.env_clear().env("root", self.lab.beside("container/rootfs")).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        start.args([if is_root() { "-m" } else { "-Urm" }, "sh", "-ec", &format!("{mounts}\nexec \"$@\""), "sh"]);
        start.args(["strace", "-fqq", "--seccomp-bpf", "-e", "signal=none", "-e", "trace=ptrace,unshare,mount", "-o"]);
        start.arg(&calls).args(["env", "-i"]).args(self.texts("env")).args(["/usr/bin/unshare", "--root"]);
        start.arg(self.lab.beside("container/rootfs")).args(["--wd", self.process["cwd"].as_str().unwrap()]);
        if is_root() {
            let user = &self.process["user"];
            start.args(["--setuid", &user["uid"].to_string(), "--setgid", &user["gid"].to_string()]);
        }
        let done = finish(start.args(command));
        let calls = fs::read_to_string(calls).unwrap();
        // A thread that is still there when its process ends shows as `???(`.
        assert_eq!(calls.lines().find(|call| !call.contains("unshare(0)") && !call.contains(" ???(")), None);
        done
    }

    fn enter(&self, mounts: &str, flags: &[&str]) -> Done {
        self.run(mounts, &[&self.texts("args"), flags].concat())
    }

    fn replay(&self, flags: &[&str]) -> Replay {
        Replay(self.enter("", &[flags, &["--json"]].concat()).json())
    }
}

#[test]
fn the_entry_point_replays_a_python_script_and_the_script_runs_without_it() {
    let lab = Lab::new().with_file("data.csv", workloads::table(13)).with_env("API_TOKEN", "made-up-7f3a9c1e5b2d8a40");
    let printed = lab
        .record_python(
            "import csv, statistics\nmean = statistics.mean(int(row['x']) for row in csv.DictReader(open('data.csv')))\n\
             print(mean); open('mean', 'x').write(str(mean))",
        )
        .stdout;
    let container = Container::of(lab);
    assert!(!container.process["env"].to_string().contains("API_TOKEN"));
    assert_eq!(container.run("", &["python3", "main.py"]).succeeded().stdout, printed);
    // The script cannot make its file twice, so each start has to clear away what the one before left.
    let replay = container.replay(&[]);
    assert_eq!(replay.is("identical").outcome("file:mean")["verdict"], "identical");
    assert_eq!(replay.0["isolation"]["mode"], "container");
    assert!(container.enter("", &[]).succeeded().stdout.contains("identical"));

    fs::write(container.path("../other.csv"), "x\n1\n").unwrap();
    container.replay(&["--with", "data.csv=../other.csv"]).is("diverged");
    container.replay(&[]).is("identical");
    container.lab.sh("skopeo --tmpdir ../tmp inspect docker-archive:../image.tar");
}

#[test]
fn a_real_runtime_starts_the_image() {
    needs("runc", "runc");
    let lab = Lab::new().with_file("data", "b\na\n");
    lab.record("sort data | tee sorted");
    lab.evarc(&["export", "latest", "--format", "oci", "-o", "../image.tar"]).succeeded();
    lab.sh("rm -rf data sorted ../store; cd ..
        skopeo --tmpdir tmp --insecure-policy copy -q oci-archive:image.tar oci:layout:latest
        umoci unpack --rootless --image layout container");
    let mut config: Value = serde_json::from_str(&lab.read("../container/config.json")).unwrap();
    config["process"]["terminal"] = false.into();
    // An ordinary user's container has one user.
    config["process"]["user"] = serde_json::json!({ "uid": 0, "gid": 0 });
    config["mounts"]
        .as_array_mut()
        .unwrap()
        .retain(|mount| mount["type"] != "cgroup" && mount["destination"] != "/etc/resolv.conf");
    lab.write("../container/config.json", config.to_string());
    let started = lab.sh("runc --root ../tmp/runc run --bundle ../container exported");
    assert!(started.stdout.contains("verdict      identical"), "{started:?}");
}

#[test]
fn every_trial_starts_from_the_recorded_files_and_mounts_are_left_alone() {
    let spec = "[requirements]\ntrials = 3\n[subjects]\n\
        grow = { run = 'echo more >> log; mkdir made; rm gone; wc -c < log' }\nkeep = { run = 'cat gone log | wc -c' }\n\
        [quantities]\nsize = { match = '(\\d+)' }\n[claims]\ngrows = 'sum(size(grow)) > sum(size(keep))'\n";
    let lab = Lab::new().with_file("evarc.toml", spec).with_file("log", "1\n").with_file("gone", "2\n");
    lab.write("../mine/notes", "mine");
    lab.evarc(&["record"]).succeeded();
    let container = Container::of(lab);
    let (mine, project) = (container.lab.beside("mine"), container.lab.path(""));
    let mount = |place: &str| {
        format!("mkdir -p $root{0}{place}; mount --bind {1} $root{0}{place}", project.display(), mine.display())
    };
    let replay = Replay(container.enter(&mount("volume"), &["--json"]).succeeded().json());
    assert!(strings(&replay.0["outcomes"], "name").contains(&"claim:grows".into()));
    assert_eq!(replay.outcome("size(grow)")["verdict"], "reproduced");
    assert_eq!(replay.outcome("time(grow)")["verdict"], "incomparable");

    container.enter(&mount(""), &[]).refused(2, "a mount hides the recorded");
    container.enter(&mount("made/deep"), &[]);
    assert_eq!(container.lab.sh("cd ../mine; ls -A; cat notes").stdout, "notes\nmine");
}

#[test]
fn what_an_image_cannot_hold_is_refused() {
    let lab = Lab::new().with_file(".wh.data", "1\n").with_file("times.csv", "name,time\na,1\na,2\n");
    let export = || lab.evarc(&["export", "latest", "--format", "oci", "-o", "image.tar"]);
    lab.record("cat .wh.data");
    export().refused(2, "the name is reserved");
    lab.evarc(&["import", "times.csv"]).succeeded();
    export().refused(2, "measurements only");
    assert!(!lab.path("image.tar").exists());
}
