//! The servers of `hosted.py`, outside any run, with a certificate of an authority that the lab's user trusts.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::{Lab, needs};

const CERTIFICATES: &str = "mkdir -p ../hosted/www && cd ../hosted && : > asked
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=authority -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign
    $new -subj /CN=server -keyout server.key -out server.pem -CA authority.pem -CAkey authority.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,DNS:api.model.test,IP:127.0.0.1
    cat server.key >> server.pem";

/// Asks the model for eight sums, and scores it. It needs prompt.txt and scorer.py.
pub const EVALUATION: &str = r#"
import json, os, urllib.request
from scorer import is_right
def ask(a):
    body = {"model": "adder-1", "messages": [{"role": "user", "content": open("prompt.txt").read().format(a)}]}
    request = urllib.request.Request(os.environ["HTTPS"] + "/v1/chat/completions", json.dumps(body).encode())
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
print("accuracy", sum(is_right(ask(a), a + 10) for a in range(8)) / 8)
"#;

pub struct Hosted {
    server: Child,
    /// Each is an address without a path.
    pub plain: String,
    pub secure: String,
    pub proxy: String,
}

impl Hosted {
    /// Its folder is `../hosted`, and its script `../hosted/main.py`.
    pub fn prepare(lab: &mut Lab) {
        [("openssl", "openssl"), ("curl", "curl")].iter().for_each(|(tool, package)| needs(tool, package));
        lab.sh(CERTIFICATES);
        lab.write("../hosted/main.py", include_str!("hosted.py"));
        lab.set_env("SSL_CERT_FILE", lab.beside("hosted/authority.pem").to_str().unwrap());
    }

    /// The lab's commands get `$HTTP` and `$HTTPS`.
    pub fn start(lab: &mut Lab) -> Self {
        Self::prepare(lab);
        Self::of_prepared(lab)
    }

    pub fn of_prepared(lab: &mut Lab) -> Self {
        let mut command = lab.command("python3");
        let mut server = command.args(["../hosted/main.py", "../hosted"]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let [plain, secure, proxy] = Vec::from_iter(line.split(' ')).try_into().unwrap();
        let [plain, proxy] = [plain, proxy].map(|port| format!("http://127.0.0.1:{port}"));
        let secure = format!("https://localhost:{secure}");
        lab.set_env("HTTP", &plain);
        lab.set_env("HTTPS", &secure);
        Self { server, plain, secure, proxy }
    }

    /// How many requests have reached it.
    pub fn asked(lab: &Lab) -> usize {
        lab.read("../hosted/asked").lines().count()
    }
}

impl Drop for Hosted {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
