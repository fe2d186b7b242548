use super::*;

#[test]
fn variables_named_as_secrets_are_removed() {
    let names = "TOKEN SECRET PASSWORD API_KEY PGPASSWORD AWS_SECRET_ACCESS_KEY HF_TOKEN MYSQL_PWD DB_PASS \
        OPENAI_API_KEY apiKey npm_config__authToken SECRET_KEY_BASE DB_PASSWORD_PROD HUGGING_FACE_HUB_TOKEN TOKEN2 \
        GITHUB_PAT KAGGLE_KEY USER_PASSWORD AWS_SESSION_TOKEN MY_SECRET_VALUE VISION_API_TOKEN";
    for name in names.split(' ') {
        let mut lab = Lab::new().env(name, "correcthorse");
        assert_eq!(lab.seal(), [format!("env:{name}")]);
        assert!(lab.world.process.env.is_empty());
    }
}

#[test]
fn settings_that_sound_like_secrets_stay() {
    let settings = "TOKENIZERS_PARALLELISM=false MAX_TOKENS=512 MAX_NEW_TOKENS=100000000 SORT_KEY=created_at \
        PWD=/work/lab OLDPWD=/work SSH_AUTH_SOCK=/tmp/ssh-Xy3k9Qz1/agent.77 EOS_TOKEN=endoftext PAD_TOKEN_ID=50256 \
        KEYBOARD=dvorak HF_TOKEN_PATH=/data/token USE_AUTH_TOKEN=true FOO_KEY=learning_rate FIRST_PASS=analysis \
        GOOGLE_APPLICATION_CREDENTIALS=/data/key.json SSH_ASKPASS=helper PASSWORD_MIN_LENGTH=12 API_KEY= \
        TOKEN_BUDGET=4096 MS_PER_TOKEN=0.25 GPG_KEY=0123456789ABCDEF0123456789ABCDEF01234567 HOTKEY=ctrl-a \
        RUN=sk-learn-baseline-with-defaults REMOTE=ssh://git@example.org/lab.git URL=http://localhost:80/a@b \
        LS_COLORS=rs=0:di=01;34:*.key=00;90:pi=40;33 HF_HUB_DISABLE_IMPLICIT_TOKEN=1 MODEL_KEY=resnet50_v2";
    for (name, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
        assert_eq!(Lab::new().env(name, value).seal(), [""; 0], "{name}");
    }
}

#[test]
fn a_value_can_give_a_secret_away_under_any_name() {
    let mut lab = Lab::new().env("FOO_KEY", "q7Zr2Lx9Vb4Nm8Kd").env("HUB", &hub_token()).env("PEM", &private_key());
    assert_eq!(lab.seal(), ["env:FOO_KEY", "env:HUB", "env:PEM"]);
    assert!(lab.world.process.env.is_empty());
}

#[test]
fn only_the_secret_part_of_a_command_line_is_masked() {
    // `#` is the secret and `|` parts the arguments.
    let lines = [
        "train|--password|#|--seed|1",
        "train|--use-token|--api-key|#",
        "train|--token=#",
        "train|db.password=#",
        "train|--set=API_KEY=#",
        "sh|-c|API_TOKEN=# python train.py",
        "sh|-c|export DB_PASSWORD='#'; make",
        "sh|-c|login --password \"#\" && make",
        "curl|-H|Authorization: Bearer #",
        "curl|-H|X-Api-Key: #",
        "curl|-s|-u|ada:#|localhost",
        "mysql|-uroot|-p#",
        "get|https://example.org/data?page=2&access_token=#&all=1",
        "psql|postgres://ada:#@db:5432/lab",
        "psql|host=db password=# user=ada",
        "load|Server=db;Uid=ada;Pwd=#;Port=1",
        "load|redis://:#@cache",
        "load|{\"api_key\": \"#\"}",
    ];
    for (line, secret) in lines.iter().flat_map(|line| [(line, SECRET), (line, "pw9")]) {
        let mut lab = Lab::new().args(&line.replace('#', secret).split('|').collect::<Vec<_>>());
        let index = line.split('|').position(|arg| arg.contains('#')).unwrap();
        assert_eq!(lab.seal(), [format!("arg:{index}")], "{line}");
        let sealed = bstr::join("|", &lab.world.process.args);
        assert_eq!(sealed.as_bstr(), line.replace('#', &format!("[withheld:ARG{index}]")));
    }
}

#[test]
fn programs_and_references_on_a_command_line_stay() {
    let lines = [
        "sh|-c|curl -H \"Authorization: Bearer $API_TOKEN\" --password \"$pw\" https://ada:${PW}@example.org",
        "python|-c|token = words[0]; password = os.environ['PW']; f(token=tok, key=len)",
        "python|-c|for token in words: print(token)",
        "sort|--key=2|--max-tokens|512|--eos-token|</s>|--password-file|pw.txt|--token|--verbose",
        "python|-c|print('token:', env['A'], 'password=' + env['B'], dict(token='cat'))",
        "python|-c|if password: connect(password=given, ok=token==other)",
        "sh|-c|printf \"token=%s\\n\" \"$A\"; sed 's/password=.*//' a; PASSWORD= make; echo \"secret: ${#A}\"",
        "awk|{token=$1; print token}",
        "gcc|-fdump-passes|-pthread|--pass|2",
    ];
    for line in lines {
        assert_eq!(Lab::new().args(&line.split('|').collect::<Vec<_>>()).seal(), [""; 0], "{line}");
    }
}

#[test]
fn credential_files_are_withheld_and_their_values_learnt() {
    let files = [
        (".env", "\u{feff}API_KEY=%\r\nMODE=production\r\n"),
        (".env.local", "# keys\nexport DB_PASSWORD=\"%\" # old\nDATA=/data/production\n"),
        ("prod.env", "TOKEN = '%'\n"),
        (".env", "A=1\nSECRET=% # production\n"),
        ("/home/ada/.netrc", "machine example.org login ada password %\n"),
        ("/home/ada/.pgpass", "db:5432:production:ada:%\n"),
        ("/home/ada/.git-credentials", "https://ada:%@example.org\n"),
        ("/home/ada/.aws/credentials", "[production]\naws_secret_access_key = %\n"),
        ("/home/ada/.kube/config", "users:\n- name: production\n  user:\n    token: %\n"),
        ("/home/ada/.npmrc", "//example.org/:_authToken=%\n"),
        ("/home/ada/.pypirc", "[pypi]\nusername = __token__\npassword = %\n"),
        ("/home/ada/.kaggle/kaggle.json", "{\"username\":\"ada\",\"key\":\"%\"}"),
        ("/home/ada/.docker/config.json", "{\"auths\": {\"example.org\": {\"auth\": \"%\"}}}"),
        ("/home/ada/.cache/huggingface/token", "%\n"),
        ("api_key.txt", "%\n"),
        ("/etc/shadow", "ada:%:19000:0:99999:7:::\n"),
    ];
    for (name, content) in files {
        let mut lab = Lab::new().file(name, &content.replace('%', "plum7Orchard3x9"));
        assert_eq!(lab.seal(), [format!("file:{name}")]);
        assert_eq!(lab.world.files[&path::absolute(PROJECT, name.as_bytes())].node, Node::Withheld);
        assert_eq!(lab.printed("/data/production plum7Orchard3x9"), "/data/production [withheld]", "{name}");
    }
}

#[test]
fn a_private_key_is_masked_line_by_line() {
    let mut lab = Lab::new().file("/home/ada/.ssh/work", &private_key()).file("deploy_key", &private_key());
    assert_eq!(lab.seal(), ["file:/home/ada/.ssh/work", "file:deploy_key"]);
    assert!(lab.printed(&private_key().replace('\n', "\r\n> ")).contains("\r\n> [withheld]\r\n> [withheld]\r\n"));
}

#[test]
fn files_that_only_look_like_credentials_stay() {
    let mut lab = Lab::new()
        .file(".env.example", "API_KEY=put-it-here\n")
        .file(".npmrc", "fund=false\n")
        .file("/home/ada/.ssh/known_hosts", "example.org ssh-ed25519 bWFkZSB1cA\n")
        .file(".venv/lib/python3.13/site-packages/web/tests/key.pem", &private_key())
        .file("tokens.txt", "the\nof\n")
        .file("secrets.py", "password = ask()\n")
        .file("tokenizer_config.json", r#"{"eos_token": "<|endoftext|>", "unk_token": "unknownword", "token": null}"#)
        .file("vocab.json", r#"{"password": 20623, "secret": 3200, "token": "international", "key": "a1b2c3d4e5f6"}"#)
        .file("en.json", r#"{"password": "Enter your password"}"#)
        .file("job.yaml", "password: ${DB_PASSWORD}\nsecret:\n  name: lab\napi_key: null\n");
    let (_, key) = lab.world.files.iter_mut().find(|(file, _)| file.ends_with(b"key.pem")).unwrap();
    key.package = Some("pypi/web".into());
    assert_eq!(lab.seal(), [""; 0]);
}

#[test]
fn ordinary_files_are_not_opened_while_the_run_goes_on() {
    for file in ["/work/lab/a.csv", "/work/lab/data/0001", "/usr/lib/python3.13/token.py", "/usr/share/a/b.json"] {
        assert!(!Lab::new().secrets.screen_file(file.as_bytes(), || -> Option<&[u8]> { panic!("{file} was opened") }));
    }
}

#[test]
fn settings_files_are_kept_with_marks() {
    let mut lab = Lab::new()
        .file("job.yaml", "db:\n  password: two words # ours\n  port: 5432\n")
        .file("/etc/pip.conf", "index-url = https://ada:pw@example.org/simple\n")
        .file("train.py", &format!("login(\"{}\")\n", hub_token()));
    assert_eq!(lab.seal(), ["file:/etc/pip.conf", "file:job.yaml", "file:train.py"]);
    let content = |name| lab.content(&lab.world.files, name);
    assert_eq!(content("job.yaml"), "db:\n  password: [withheld:job.yaml.password] # ours\n  port: 5432\n");
    assert_eq!(content("/etc/pip.conf"), "index-url = https://ada:[withheld:pip.conf.PASSWORD]@example.org/simple\n");
    assert_eq!(content("train.py"), "login(\"[withheld:train.py.TOKEN]\")\n");
}

#[test]
fn the_author_overrules_either_way() {
    let mut lab = Lab::overruled(&["LAB_*", "./private/", "arg:1", "stdin"], &["LAB_NAME", "env:API_KEY", "file:.env"])
        .env("LAB_SITE", "north-tower")
        .env("LAB_NAME", "optics")
        .env("API_KEY", "public-demo-key")
        .args(&["run", "patient-0042", "--token", "public-demo-key"])
        .stdin("names\n")
        .file("private/a.csv", "1,2\n")
        .file(".env", "TOKEN=another-demo\n");
    assert_eq!(lab.seal(), ["arg:1", "env:LAB_SITE", "file:private/a.csv", "stdin"]);
    let printed = lab.printed("north-tower patient-0042 public-demo-key another-demo");
    assert_eq!(printed, "[withheld] [withheld] public-demo-key another-demo");
}

#[test]
fn a_pattern_that_cannot_match_is_refused() {
    for pattern in ["a[", "", "~/key", "../key", "arg:last"] {
        let error = Secrets::for_recording(
            &Overrules { withhold: vec![pattern.into()], reveal: vec![] },
            &World::default(),
            None,
        )
        .unwrap_err();
        assert!(error.to_string().starts_with(&format!("--withhold `{pattern}`")) && error.hint().is_some());
    }
}
