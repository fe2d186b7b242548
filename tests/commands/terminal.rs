//! Commands that are recorded on a terminal.

use crate::lab::{Done, Lab, needs};

/// Runs a shell line on a terminal of 100 columns, and types each answer when its prompt has appeared.
const TERMINAL: &str = r#"
import fcntl, os, pty, struct, sys, termios
line, *dialogue = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
    os.execvp("bash", ["bash", "-c", line])
screen, since = b"", 0
while True:
    try:
        screen += os.read(terminal, 65536)
    except OSError:
        break
    while dialogue and (at := screen.find(dialogue[0].encode(), since)) >= 0:
        since = at + len(dialogue[0])
        os.write(terminal, dialogue[1].encode())
        del dialogue[:2]
sys.stdout.buffer.write(screen)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) % 256)
"#;

fn on_terminal(lab: &Lab, line: &str, dialogue: &[&str]) -> Done {
    needs("python3", "python3");
    crate::lab::finish(lab.command("timeout").args(["120", "python3", "-c", TERMINAL, line]).args(dialogue))
}

#[test]
fn a_training_log_with_colours_and_timings_replays() {
    let program = r#"
import datetime, os, sys, time
assert all(os.isatty(fd) for fd in range(3))
print("started", datetime.datetime.now().isoformat(), "pid", os.getpid(), "width", os.get_terminal_size().columns)
rate = float(open("rate").read())
for epoch in range(1, 4):
    start = time.perf_counter()
    for step in range(20):
        sum(range(20000))
        print(f"\r{step * 5}% [{time.perf_counter() - start:.3f}s]", end="", file=sys.stderr, flush=True)
    print(f"\x1b[32mepoch {epoch}\x1b[0m loss {rate / epoch:.4f} in {time.perf_counter() - start:.4f}s")
"#;
    let lab = Lab::new().with_file("train.py", program).with_file("rate", "0.9").with_file("../other", "0.8");
    let screen = on_terminal(&lab, "evarc record -- python3 train.py", &[]).succeeded().stdout;
    assert!(screen.contains("width 100\r\n") && screen.contains("\x1b[32mepoch 3"), "{screen}");
    let file = lab.keep_only_the_bundle();
    let replay = lab.replay_of(&file, &[]);
    assert!(replay.is("identical").outcome("stdout")["volatile"].to_string().contains("duration"));
    let changed = lab.replay_of(&file, &["--with", "rate=../other"]);
    assert!(changed.is("diverged").outcome("stdout")["detail"].to_string().contains("0.9000 -> 0.8000"));
}

#[test]
fn answers_to_prompts_are_recorded() {
    let lab = Lab::new().with_file(
        "ask.py",
        "import sys\nprint('hello', input('name? '))\nprint('more?')\nprint(sys.stdin.read().upper())",
    );
    let screen = on_terminal(&lab, "evarc record -- python3 ask.py", &["name? ", "Ada\n", "more?", "the end\n\x04"])
        .succeeded()
        .stdout;
    assert!(screen.contains("hello Ada") && screen.contains("THE END"), "{screen}");
    lab.assert_replays();
}

#[test]
fn a_password_typed_without_echo_is_withheld() {
    let lab = Lab::new();
    on_terminal(&lab, "evarc record -- bash -c 'read -s -p code: x; echo ${#x}'", &["code:", "made-up-phrase\n"])
        .succeeded();
    assert_eq!(lab.show()["withheld"], serde_json::json!(["stdin"]));
    crate::secrets::assert_nowhere(&lab, &["made-up-phrase"]);
    lab.replay(&[]).is("inconclusive").notes("stdin");
}

#[test]
fn ctrl_c_and_ctrl_z_work_under_a_shell_with_job_control() {
    let lab = Lab::new().with_file("wait.sh", "trap 'echo resumed' CONT; echo waiting; while :; do sleep 0.1; done");
    let line = "set -m; trap : INT; evarc record -- bash wait.sh; echo first $?; fg; echo second $?";
    let screen = on_terminal(&lab, line, &["waiting", "\x1a", "resumed", "\x03"]).stdout;
    assert!(screen.contains("first 148") && screen.contains("recorded"), "{screen}");
    assert_eq!(lab.show()["exit"], 130);
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    let lab = Lab::new().with_env("TERM", "xterm");
    lab.record("true");
    assert!(on_terminal(&lab, "evarc replay latest", &[]).stdout.contains("\x1b[32m"));
    assert!(!on_terminal(&lab, "NO_COLOR=1 evarc replay latest", &[]).stdout.contains("\x1b[32m"));
    assert!(!lab.evarc(&["replay", "latest"]).stdout.contains('\x1b'));
}

#[test]
fn long_work_shows_progress_on_a_terminal_only() {
    let lab = Lab::new().with_env("TERM", "xterm");
    lab.record("sleep 2");
    assert!(on_terminal(&lab, "evarc replay latest", &[]).stdout.contains("replaying"));
    assert_eq!(lab.evarc(&["replay", "latest"]).stderr, "");
}

#[test]
fn the_shell_is_interactive_on_a_terminal() {
    let lab = Lab::new().with_file("note", "from the bundle\n");
    lab.record("read x < note");
    let screen = on_terminal(&lab, "evarc shell latest", &["evarc:/", "tr a-z A-Z < note; exit 4\n"]);
    assert!(screen.stdout.contains("FROM THE BUNDLE") && screen.code() == 4, "{screen:?}");
}
