//! Commands that are recorded on a terminal.

use crate::lab::Lab;

#[test]
fn answers_to_prompts_are_recorded() {
    let lab = Lab::new().with_file(
        "ask.py",
        "import sys\nprint('hello', input('name? '))\nprint('more?')\nprint(sys.stdin.read().upper())",
    );
    let screen = lab
        .on_terminal("evarc record -- python3 ask.py", &["name? ", "Ada\n", "more?", "the end\n\x04"])
        .succeeded()
        .stdout;
    assert!(screen.contains("hello Ada") && screen.contains("THE END"), "{screen}");
    lab.assert_replays();
}

#[test]
fn a_password_typed_without_echo_is_withheld() {
    let lab = Lab::new();
    lab.on_terminal("evarc record -- bash -c 'read -s -p code: x; echo ${#x}'", &["code:", "made-up-phrase\n"])
        .succeeded();
    assert_eq!(lab.show()["withheld"], serde_json::json!(["stdin"]));
    crate::lab::leaks::assert_nowhere(&lab, &["made-up-phrase"]);
    lab.replay(&[]).is("inconclusive").notes("stdin");
}

#[test]
fn ctrl_c_and_ctrl_z_work_under_a_shell_with_job_control() {
    let lab = Lab::new().with_file("wait.sh", "trap 'echo resumed' CONT; echo waiting; while :; do sleep 0.1; done");
    let line = "set -m; trap : INT; evarc record -- bash wait.sh; echo first $?; fg; echo second $?";
    let screen = lab.on_terminal(line, &["waiting", "\x1a", "resumed", "\x03"]).stdout;
    assert!(screen.contains("first 148") && screen.contains("recorded"), "{screen}");
    assert_eq!(lab.show()["exit"], 130);
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    let lab = Lab::new().with_env("TERM", "xterm");
    lab.record("true");
    assert!(lab.on_terminal("evarc replay latest", &[]).stdout.contains("\x1b[32m"));
    assert!(!lab.on_terminal("NO_COLOR=1 evarc replay latest", &[]).stdout.contains("\x1b[32m"));
    assert!(!lab.evarc(&["replay", "latest"]).stdout.contains('\x1b'));
}

#[test]
fn long_work_shows_progress_on_a_terminal_only() {
    let lab = Lab::new().with_env("TERM", "xterm");
    lab.record("sleep ${FOR:-1}");
    // It lasts until the progress has been seen.
    let screen = lab.on_terminal("evarc replay latest --env FOR=1000", &["replaying", "\x03"]).stdout;
    assert!(screen.contains("replaying"), "{screen}");
    assert_eq!(lab.evarc(&["replay", "latest"]).stderr, "");
}

#[test]
fn the_shell_is_interactive_on_a_terminal() {
    let lab = Lab::new().with_file("note", "from the bundle\n");
    lab.record("read x < note");
    let screen = lab.on_terminal("evarc shell latest", &["evarc:/", "tr a-z A-Z < note; exit 4\n"]);
    assert!(screen.stdout.contains("FROM THE BUNDLE") && screen.code() == 4, "{screen:?}");
}

#[test]
fn an_interactive_shell_has_job_control() {
    let program = "import os\nprint('in front', os.tcgetpgrp(1) == os.tcgetpgrp(2) == os.getpgrp())";
    let lab = Lab::new().with_file("main.py", program);
    let screen = lab.on_terminal("evarc record -- bash --norc -ic 'python3 main.py; echo $-'", &[]).succeeded().stdout;
    assert!(screen.contains("in front True") && screen.contains("him") && !screen.contains("job control"), "{screen}");
}
