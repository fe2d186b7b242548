//! A user at a terminal.

use super::{Done, Lab, finish, needs};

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

impl Lab {
    /// Runs a bash line on a terminal of 100 columns. The dialogue is prompts and answers in turn:
    /// each answer is typed when its prompt has appeared.
    pub fn on_terminal(&self, line: &str, dialogue: &[&str]) -> Done {
        needs("python3", "python3");
        finish(self.command("timeout").args(["120", "python3", "-c", TERMINAL, line]).args(dialogue))
    }
}
