use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use crate::lab::images::{build, root_with, with_numpy};
use crate::lab::{Lab, Machine, needs, wait_until};
use crate::server::{Server, answer};

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Also returns the name of the layout's `image` there.
fn serve(lab: &Lab, image: &str) -> (Registry, String) {
    needs("docker-registry", "docker-registry");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder = lab.beside("registry");
    let settings =
        format!("version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder:?}}}}}\nhttp: {{addr: '{address}'}}");
    lab.write("../registry.yml", settings);
    let mut command = lab.command("docker-registry");
    command.args(["serve", "../registry.yml"]).stdout(Stdio::null()).stderr(Stdio::null());
    let registry = Registry(command.spawn().unwrap());
    wait_until("the registry", || TcpStream::connect(address).is_ok());
    let name = format!("docker://{address}/lab/{image}:1");
    lab.sh(&format!(
        "XDG_RUNTIME_DIR=$TMPDIR skopeo --insecure-policy copy -q --dest-tls-verify=false oci:../layout:{image} {name}"
    ));
    (registry, name)
}

fn save(lab: &Lab, image: &str, form: &str) {
    lab.sh(&format!("skopeo --tmpdir ../tmp --insecure-policy copy -q oci:../layout:{image} {form}:../{image}.tar"));
}

#[test]
fn a_numpy_script_is_recorded_in_a_registrys_image_and_replays_without_it() {
    let author = Lab::new();
    with_numpy(&author);
    let (registry, name) = serve(&author, "numpy");
    let script = "import numpy, os\nprint(numpy.__version__, numpy.arange(5).sum(), os.getuid())\n\
                  open('out', 'w').write('kept'); os.chown('out', 7, 7)";
    let labs = [Machine::Open, Machine::Ubuntu].map(|machine| Lab::new().on(machine).with_file("sum.py", script));
    for lab in &labs {
        assert_eq!(lab.evarc(&["record", "--image", &name, "--", "sum.py"]).succeeded().stdout, "2.1.3 10 0\n");
        assert_eq!(lab.read("out"), "kept");
        assert!(lab.components().contains(&"pkg:pypi/numpy".into()));
    }
    labs[0]
        .evarc(&["record", "--image", &name.replace(":1", ":2"), "--", "sum.py"])
        .refused(125, "cannot use the image");
    drop((registry, author));
    labs.iter().for_each(Lab::assert_replays);
}

/// An Alpine-style image whose one program prints `version`.
fn alpine(lab: &Lab, version: u32) {
    needs("musl-gcc", "musl-tools");
    lab.write("../tool.c", format!("#include <stdio.h>\nint main(void) {{ printf(\"score %d\\n\", {version}); }}"));
    lab.sh(&format!(
        "set -e; cd ..; rm -rf alpine; mkdir -p alpine/bin alpine/lib/apk/db; musl-gcc tool.c -o alpine/bin/tool
        cp -L /lib/ld-musl-* alpine/lib
        printf 'P:musl\\nV:1.2\\nF:lib\\nR:%s\\n\\nP:tool\\nV:{version}\\nF:bin\\nR:tool\\n' $(basename /lib/ld-musl-*) > alpine/lib/apk/db/installed"
    ));
    build(lab, &format!("v{version}"), &["alpine"], "--config.cmd tool");
}

#[test]
fn of_two_musl_images_the_one_package_that_differs_is_the_cause() {
    for machine in [Machine::Open, Machine::Ubuntu] {
        let lab = Lab::new().on(machine);
        alpine(&lab, 1);
        alpine(&lab, 2);
        save(&lab, "v1", "docker-archive");
        save(&lab, "v2", "oci-archive");
        assert_eq!(lab.evarc(&["record", "--image", "../v1.tar"]).succeeded().stdout, "score 1\n");
        lab.replay(&["--image", "../v1.tar"]).is("identical");
        let other = lab.replay(&["--image", "../v2.tar"]);
        let causes = &other.is("diverged").0["causes"];
        assert_eq!(causes[0]["components"], serde_json::json!(["pkg:apk/tool"]), "{causes}");
        lab.assert_replays();
    }
}

#[test]
fn an_evaluation_runs_in_its_image_with_whiteouts_variables_and_working_folder() {
    let spec = "image = '../layout'\nrequirements.trials = 2\nquantities.n.match = '(\\d+)'\n\
                subjects.a.run = '[ ! -e /gone ] && [ $PWD = /work ] && read n < input && echo $((n + MORE))'";
    let lab = Lab::new().with_file("evarc.toml", spec).with_file("input", "40\n");
    root_with(&lab, "lower", "/bin/sh");
    lab.sh("mkdir ../upper; touch ../lower/gone ../upper/.wh.gone");
    build(&lab, "shell", &["lower", "upper"], "--config.env MORE=2 --config.workingdir /work");
    lab.evarc(&["record"]).succeeded();
    assert_eq!(crate::lab::named(&lab.show()["measurements"], "n(a)")["samples"], serde_json::json!([42.0, 42.0]));
    lab.sh("rm -r ../layout");
    assert_eq!(lab.replay_of(&lab.keep_only_the_bundle(), &[]).outcome("n(a)")["verdict"], "reproduced");
}

#[test]
fn a_registrys_token_goes_to_no_other_host() {
    let lab = Lab::new();
    alpine(&lab, 1);
    let (_registry, name) = serve(&lab, "v1");
    let real = name.split('/').nth(2).unwrap().parse().unwrap();
    let storage = Server::plain(move |request| request.forward(real));
    let tokens = Server::plain(|_| answer("200 OK", "", br#"{"token": "made-up"}"#));
    let (realm, blobs) = (tokens.address, storage.address);
    let front = Server::plain(move |request| match request.header("authorization") {
        Some("Bearer made-up") if request.is("GET", "/blobs/") => {
            answer("307 Temporary Redirect", &format!("location: http://{blobs}{}\r\n", &request.line[4..]), b"")
        }
        Some("Bearer made-up") => request.forward(real),
        _ => answer(
            "401 Unauthorized",
            &format!("www-authenticate: Bearer realm=\"http://{realm}/\",service=\"s\"\r\n"),
            b"",
        ),
    });
    let name = format!("docker://{}/lab/v1:1", front.address);
    assert_eq!(lab.evarc(&["record", "--image", &name]).succeeded().stdout, "score 1\n");
    assert!(lab.evarc(&["show", "latest"]).stdout.contains(&format!("image        {name}")));
    let asked = storage.take_requests();
    assert!(asked.len() == 2 && asked.iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn the_advice_to_record_again_keeps_the_image() {
    let (lab, root) = (Lab::new(), crate::lab::debian_13());
    let draw = ["--", "sh", "-c", "echo drawn -$(cksum < /proc/sys/kernel/random/uuid)"];
    lab.evarc(&[&["record", "--image", root.to_str().unwrap()], &draw[..]].concat()).succeeded();
    let said = lab.evarc(&["replay", "latest"]).stdout;
    assert!(said.contains("evarc record --image"), "{said}");
}

#[test]
fn a_changed_layer_is_refused() {
    let lab = Lab::new();
    alpine(&lab, 1);
    save(&lab, "v1", "docker-archive");
    lab.sh("sed -i 's/score %d/SCORE %d/' ../v1.tar");
    lab.evarc(&["record", "--image", "../v1.tar"]).refused(125, "should have the digest");
}

#[test]
fn an_unpacked_folder_of_another_user_is_an_image_too() {
    for machine in [Machine::Open, Machine::Ubuntu] {
        let (lab, root) = (Lab::new().on(machine), crate::lab::debian_13());
        let line = "ls -A ~ > /dev/null; cat /etc/debian_version";
        let done = lab.evarc(&["record", "--image", root.to_str().unwrap(), "--", "sh", "-c", line]).succeeded();
        assert!(done.stdout.starts_with("13") && lab.components().contains(&"pkg:deb/coreutils".into()));
        lab.assert_replays();
    }
}
