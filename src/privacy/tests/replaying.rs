use super::*;

fn with_token() -> Lab {
    Lab::new()
        .env("API_TOKEN", SECRET)
        .args(&["run", SECRET])
        .stdin(SECRET)
        .file(&format!("{SECRET}/a.md"), &format!("{SECRET} {}", hex::encode(SECRET)))
}

#[test]
fn outputs_are_equal_with_the_secret_another_or_none() {
    let sealed = |supplied: Option<&str>| {
        let mut lab = with_token();
        lab.replay(supplied.map(|value| ("API_TOKEN", value)).as_slice(), &[]);
        let seen = lab.world.process.args[1].to_string();
        let mut run = lab.run(&format!("got {seen}\n"), &[(&format!("{seen}/out"), &seen)]);
        lab.mask(&mut run);
        assert_eq!(lab.text(run.stdout), "got [withheld]\n");
        assert_eq!(lab.content(&run.outputs, "[withheld]/out"), "[withheld]");
        run
    };
    assert_eq!(sealed(None), sealed(Some(SECRET)));
    assert_eq!(sealed(None), sealed(Some("true-other")));
}

#[test]
fn a_supplied_secret_is_put_back_and_sealed_again() {
    let (raw, mut recorded, mut lab) = (with_token(), with_token(), with_token());
    let withheld = recorded.seal();
    lab.replay(&[("API_TOKEN", SECRET)], &[]);
    assert_eq!(lab.world.process, raw.world.process);
    let file = format!("{SECRET}/a.md");
    assert_eq!(lab.content(&lab.world.files, &file), raw.content(&raw.world.files, &file));
    assert_eq!(lab.seal(), withheld);
    assert_eq!(lab.world, recorded.world);
}

#[test]
fn a_secret_of_an_argument_is_supplied_by_its_label() {
    for secret in [SECRET, "pw"] {
        let mut lab = Lab::new().args(&["run", "--password", secret]);
        lab.replay(&[("ARG2", secret)], &[]);
        assert_eq!(lab.world.process.args[2], secret);
        assert_eq!(lab.printed(&format!("run --password {secret}\n")), "run --password [withheld]\n");
        assert_eq!(lab.seal(), ["arg:2", "env:ARG2"]);
        assert_eq!(lab.world.process.args[2], "[withheld:ARG2]");
    }
}

#[test]
fn a_whole_url_supplies_its_password() {
    let mut lab = Lab::new().env("DATABASE_URL", &format!("pg://ada:{SECRET}@db")).args(&["run", SECRET]);
    lab.replay(&[("DATABASE_URL", "pg://bob:reviewers-own@elsewhere")], &[]);
    assert_eq!(lab.world.process.args[1], "reviewers-own");
    assert_eq!(lab.seal(), ["arg:1", "env:DATABASE_URL"]);
    assert_eq!(lab.world.process.env[0].1, "pg://bob:[withheld:DATABASE_URL_PASSWORD]@elsewhere");
}

#[test]
fn a_supplied_file_restores_the_values_that_it_held() {
    let mut lab = Lab::new().file(".env", &format!("API_KEY={SECRET}\n")).args(&["run", SECRET]);
    lab.replay(&[], &[(".env", "API_KEY=reviewers-own\n")]);
    assert_eq!(lab.world.process.args[1], "reviewers-own");
    assert_eq!(lab.printed("reviewers-own"), "[withheld]");
}

#[test]
fn what_the_author_withheld_is_secret_again_whatever_it_looks_like() {
    let mut lab = Lab::overruled(&["SITE", "rows.csv"], &[]).env("SITE", "north-tower").file("rows.csv", "1,2\n");
    lab.replay(&[("SITE", "south-tower"), ("SEED", "123456789")], &[]);
    assert!(lab.secrets.supply_file(b"/work/lab/rows.csv", lab.put("3,4\n"), &lab.staging).unwrap());
    assert!(!lab.secrets.supply_file(b"/work/lab/other.csv", lab.put("3,4\n"), &lab.staging).unwrap());
    assert_eq!(lab.printed("south-tower 123456789"), "[withheld] 123456789");
}

#[test]
fn what_is_in_the_clear_is_not_masked_at_replay() {
    let mut lab = Lab::overruled(&[], &["API_KEY", ".env"])
        .env("API_KEY", "public-demo-key")
        .file(".env", "TOKEN=another-demo\n");
    lab.replay(&[("TOKEN", "another-demo")], &[]);
    assert!(!lab.secrets.screen_file(b"/work/lab/.env", || Some(&b"TOKEN=another-demo\n"[..])));
    assert_eq!(lab.seal(), ["env:TOKEN"]);
    assert_eq!(lab.printed("public-demo-key another-demo"), "public-demo-key another-demo");
}

#[test]
fn a_supplied_value_cannot_lead_a_path_elsewhere() {
    for value in ["..", "../../etc"] {
        let mut lab = with_token();
        lab.replay(&[("API_TOKEN", value)], &[]);
        assert!(lab.world.files.keys().all(|file| path::is_normal(file)));
    }
}
