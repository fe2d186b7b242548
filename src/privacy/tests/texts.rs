//! Secrets in scripts, notebooks and other text.

use super::*;
use crate::model::Digest;

/// `%` stands for the secret.
fn masked(name: &str, text: &str, secret: &str) -> bool {
    let mut lab = Lab::new().file(name, &text.replace('%', secret));
    lab.seal();
    let stored = lab.content(&lab.world.files, name);
    let (before, after) = text.split_once('%').unwrap();
    !stored.contains(secret) && stored.starts_with(before) && stored.ends_with(after)
}

#[test]
fn a_plainly_named_value_is_masked_in_any_language() {
    let texts = [
        ("run.sh", "export WANDB_API_KEY=%\npython3 t.py\n"),
        ("job.slurm", "#!/bin/bash\nDB_PASSWORD=% srun ./a\n"),
        ("job.csh", "setenv MYSQL_PASSWORD %\n"),
        ("t.py", "password = \"%\"\n"),
        ("t.py", "api_key: str = '%'  # ours\n"),
        ("t.py", "os.environ[\"OPENAI_API_KEY\"] = \"%\"\n"),
        ("t.py", "db = connect(host='h', password='%')\n"),
        ("t.py", "config = {\"client_secret\": \"%\"}\n"),
        ("t.py", "DB = 'postgresql://ada:%@db.example/x'\n"),
        ("a.Rmd", "Sys.setenv(HF_TOKEN='%')\n"),
        ("a.r", "api_key <- \"%\"\n"),
        ("a.go", "apiKey := \"%\"\n"),
        ("a.pl", "my $c = { password => '%' };\n"),
        ("n.ipynb", r#"{"source": ["import os\n", "password = \"%\"\n"]}"#),
        ("n.ipynb", r#"{"source": "import os\napi_key = '%'\n"}"#),
        ("Makefile", "fetch:\n\tcurl -u ada:% https://example.org\n"),
        ("load", "mysql -uada -p% lab\n"),
        ("load", "client --password % --port 1\n"),
        ("notes", "password: %\n"),
        (".venv/bin/activate", "export PGPASSWORD=%\n"),
        (".venv/lib/python3.11/site-packages/sitecustomize.py", "PASSWORD = '%'\n"),
        ("/home/ada/.bashrc", "export API_TOKEN=%\n"),
    ];
    for (name, text) in texts {
        for secret in ["Zq8xW2vLp5Rt7KmN", SECRET] {
            assert!(masked(name, text, secret), "{name}: {text} with {secret}");
        }
    }
}

#[test]
fn code_that_handles_secrets_is_left_as_it_is() {
    let program = r#"
        password = input("Enter your password: ")
        api_key = os.environ["OPENAI_API_KEY"]
        KEY_NAME = "OPENAI_API_KEY"; API_KEY = "OPENAI_API_KEY"
        client = Client(
            password=password,
            api_key=args.api_key2,
            token=tok
        )
        print("password: " + given + "!", "secret:", name)
        url = f"postgresql://{user}:{password}@{host}/db"  # or postgres://user:password@localhost
        parser.add_argument("--password", type=str, help="the password to log in")
        token = "endoftext"; key = "000102030405060708090a0b0c0d0e0f"; cache_key = "3f9a1c7e5b2d8046af13c9e7"
        labels = {"password": "Mot de passe", "author": "Ada", "tokens": "abc123"}
        headers = {"Authorization": "Bearer " + token}
        def check(password: str, secret: bytes = None): return password == "" or passes > 3
        def sign(private_key: "_EllipticCurvePrivateKey"): css = "sk-toggleable__label-arrow"; ZONE_PAT = "(?:%25|%)"
        api_key = "YOUR_API_KEY"; password = "<password>"; password = "xxxxxxxx"
    "#;
    let script = "export API_KEY=$1\nPASSWORD=$(cat f)\nTOKEN=\"$HF_TOKEN\"\nPASSWORD_FILE=pw.txt\nmysql -p\"$PW\"\n";
    let library = "auth.add_password(user='klem', passwd='geheim$parole')  # ftp://joe:hunter2@example.org\n";
    let mut lab = Lab::new().file("t.py", program).file("run.sh", script);
    lab = lab.file("/home/ada/.pyenv/versions/3/lib/python3.11/urllib/request.py", library);
    lab.seal();
    assert_eq!(lab.content(&lab.world.files, "t.py"), program);
    assert_eq!(lab.seal(), [""; 0]);
}

#[test]
fn a_password_that_is_a_word_or_a_sequence_stays_in_other_text() {
    let other = "incorrect digits: 0123456789abcdef";
    let mut lab = Lab::new().file("t.py", "password = 'incorrect'\nsecret = '0123456789abcdef'").file("a.md", other);
    assert_eq!(lab.seal(), ["file:t.py"]);
    assert_eq!((lab.content(&lab.world.files, "a.md"), lab.printed(other)), (other.into(), other.into()));
}

#[test]
fn a_token_is_found_at_any_place_of_a_large_file() {
    for start in [(1 << 20) - 20, (1 << 20) - 40_000, 3_000_000] {
        for filler in ["0.5,", "a line\n"] {
            let text = format!("{} % and more", filler.repeat(start / filler.len()));
            assert!(masked("corpus.dat", &text, &hub_token()), "at {start} after {filler:?}");
        }
    }
}

#[test]
fn a_name_with_a_value_in_every_row_is_a_column_of_data() {
    let row = |n: u32| format!("{{\"token\": \"{}\"}}\n", &Digest::of(n.to_string()).to_string()[..32]);
    assert_eq!(Lab::new().file("scenes.jsonl", &(0..200).map(row).collect::<String>()).seal(), [""; 0]);
}

#[test]
fn a_token_that_is_only_printed_is_masked_at_replay_too() {
    let mut lab = Lab::new();
    let raw = lab.run(&format!("-KEY={}\n-url = ftp://ada:{SECRET}@host\n", hub_token()), &[]);
    let (recorded, mut replayed) = (lab.seal_with(vec![raw.clone()], Vec::new()), raw);
    assert_eq!(lab.text(recorded.runs[0].stdout), "-KEY=[withheld]\n-url = ftp://ada:[withheld]@host\n");
    lab.secrets = Secrets::for_replay(&recorded);
    lab.mask(&mut replayed);
    assert_eq!(recorded.runs, [replayed]);
}

#[test]
fn a_replay_shows_what_its_recording_holds_in_the_clear() {
    let mut lab = Lab::new();
    let runs = vec![lab.run(&format!("{} in 1 s", hub_token()), &[])];
    let old = Bundle { runs, ..new_bundle(String::new(), Kind::Record, lab.world.clone(), Rules::default()) };
    lab.secrets = Secrets::for_replay(&old);
    assert_eq!(lab.printed(&format!("{} in 2 s", hub_token())), format!("{} in 2 s", hub_token()));
}

#[test]
fn the_credentials_and_licences_of_research_services_are_withheld() {
    let files = [
        ("/home/ada/.cdsapirc", "url: https://cds.example/api\nkey: %\n"),
        ("/home/ada/.ecmwfapirc", "{\"key\": \"%\"}"),
        ("/opt/gurobi/gurobi.lic", "WLSSECRET=%\n"),
        ("/home/ada/mosek/mosek.lic", "FEATURE PTS SIGN=%\n"),
        ("/home/ada/.synapseConfig", "[authentication]\nauthtoken = %\n"),
        ("/home/ada/.config/openml/config", "apikey=%\n"),
    ];
    for (name, content) in files {
        let key = "5d1c7a90-3b2e-4f68-9a41-c07e2b8d6f13";
        let mut lab = Lab::new().file(name, &content.replace('%', key));
        assert_eq!(lab.seal(), [format!("file:{name}")]);
        assert_eq!(lab.printed(key), "[withheld]", "{name}");
    }
}
