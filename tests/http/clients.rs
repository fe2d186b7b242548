//! Real clients, each with its own idea of roots, proxies and names.

use crate::lab::hosted::Hosted;
use crate::lab::{Lab, Machine, needs, tool};
use crate::{assert_replays_without, hosted, record};

#[track_caller]
fn record_python(lab: &Lab, program: &str) -> String {
    lab.write("main.py", program);
    record(lab, &format!("{} main.py", tool("python/bin/python").display())).stdout
}

#[test]
fn the_sdks_of_openai_and_anthropic() {
    let (mut lab, server) = hosted();
    lab.set_env("OPENAI_API_KEY", "sk-proj-Zq81mXk3Lw09TyVb62NcRd47HsGf");
    lab.set_env("ANTHROPIC_API_KEY", "sk-ant-Pw73kLm20XzQv95BnTc18YdRj46F");
    let printed = record_python(
        &lab,
        r#"
import os, anthropic, openai
from concurrent.futures import ThreadPoolExecutor
one, other = openai.OpenAI(base_url=os.environ["HTTPS"] + "/v1"), anthropic.Anthropic(base_url=os.environ["HTTPS"])
def of(text): return {"model": "adder-1", "max_tokens": 9, "messages": [{"role": "user", "content": text}]}
def of_one(text): return one.chat.completions.create(**of(text)).choices[0].message.content
def of_other(text): return other.messages.create(**of(text)).content[0].text
for ask in of_one, of_other:
    print(list(ThreadPoolExecutor(10).map(ask, [f"{n} + 1" for n in range(10)])))
    print(ask("busy: 20 + 22"), len({print(text) or text for text in [ask("anything") for _ in range(5)]}))
print("".join(piece.choices[0].delta.content for piece in one.chat.completions.create(stream=True, **of("3 + 4"))))
with other.messages.stream(**of("4 + 4")) as stream: print("".join(stream.text_stream))
"#,
    );
    assert!(printed.matches("It is 42 5\n").count() == 2 && printed.ends_with("It is 7\nIt is 8\n"), "{printed}");
    let shown = lab.show();
    let withheld = shown["withheld"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    let variables = Vec::from_iter(withheld.filter_map(|name| name.strip_prefix("env:")));
    assert_eq!(variables, ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"]);
    let host = &shown["http"][0];
    assert_eq!((&host["requests"], &host["models"][0]), (&Hosted::asked(&lab).into(), &"adder-1".into()));
    assert_replays_without(&lab, server);
}

#[test]
fn requests_aiohttp_and_the_hub_with_a_redirect_and_ranges() {
    let (mut lab, server) = hosted();
    lab.sh("seq 200000 > ../hosted/www/weights.bin");
    lab.set_env("HF_HUB_DISABLE_PROGRESS_BARS", "1");
    lab.set_env("HF_ENDPOINT", &server.secure);
    let printed = record_python(
        &lab,
        r#"
import asyncio, os, aiohttp, requests, huggingface_hub as hub
print(requests.post(os.environ["HTTPS"] + "/up", files={"a": b"content"}).text)
print(requests.get(os.environ["HTTPS"] + "/m/resolve/main/weights.bin", headers={"Range": "bytes=2-5"}).content)
async def main():
    async with aiohttp.ClientSession() as session, session.get(os.environ["HTTPS"] + "/a") as reply: print(await reply.text())
asyncio.run(main())
print(len(open(hub.hf_hub_download("some/model", "weights.bin")).readlines()))
"#,
    );
    assert!(printed.contains(r"b'2\n3\n'") && printed.ends_with("200000\n"), "{printed}");
    lab.sh("rm -r ../home/.cache");
    assert_replays_without(&lab, server);
}

#[test]
fn pip() {
    let (lab, server) = hosted();
    lab.sh(r#"cd ../hosted/www && mkdir tiny-1.dist-info && printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' > tiny-1.dist-info/METADATA
        echo 'Wheel-Version: 1.0' > tiny-1.dist-info/WHEEL && zip -qr tiny-1-py3-none-any.whl tiny-1.dist-info
        echo '<a href="/files/tiny-1-py3-none-any.whl">tiny</a>' > tiny"#);
    let pip = tool("python/bin/pip");
    record(&lab, &format!("{} download -q --disable-pip-version-check -i $HTTPS/files tiny", pip.display()));
    assert!(lab.path("tiny-1-py3-none-any.whl").exists());
    assert_replays_without(&lab, server);
}

#[test]
fn curl_wget_node_and_r_in_both_sandboxes() {
    [("wget", "wget"), ("node", "nodejs"), ("Rscript", "r-base-core")]
        .iter()
        .for_each(|(tool, package)| needs(tool, package));
    let (lab, server) = hosted();
    lab.write("get.js", "fetch(process.env.HTTPS + '/node').then(reply => reply.text()).then(console.log)");
    lab.write("get.R", "download.file(paste0(Sys.getenv('HTTPS'), '/r'), 'r.txt', quiet = TRUE)");
    let line = "seq 300000 | curl -sS -H 'Expect: 100-continue' --data-binary @- $HTTPS/curl $HTTP/plain \
        && wget -qO- $HTTPS/wget && node --no-warnings get.js && Rscript get.R && cat r.txt";
    assert_eq!(record(&lab, line).stdout.matches(" bytes: ").count(), 5);
    drop(server);
    let file = lab.keep_only_the_bundle();
    lab.replay_of(&file, &[]).is("identical").notes("checks the analysis and not the model");
    lab.on(Machine::Ubuntu).replay_of(&file, &[]).is("identical");
}

#[test]
fn go_and_java() {
    [("go", "golang-go"), ("javac", "default-jdk-headless")].iter().for_each(|(tool, package)| needs(tool, package));
    let (lab, server) = hosted();
    lab.write(
        "get.go",
        r#"package main
import ("io"; "net/http"; "os")
func main() { reply, err := http.Get(os.Getenv("HTTPS") + "/go"); if err != nil { panic(err) }; io.Copy(os.Stdout, reply.Body) }"#,
    );
    lab.write(
        "Get.java",
        r#"import java.net.*; import java.net.http.*;
class Get { public static void main(String[] none) throws Exception {
    var place = URI.create(System.getenv("HTTPS") + "/java");
    place.toURL().openStream().transferTo(System.out);
    System.out.print(HttpClient.newHttpClient().send(HttpRequest.newBuilder(place).build(), HttpResponse.BodyHandlers.ofString()).body());
} }"#,
    );
    lab.sh("go build -o get get.go && javac Get.java");
    assert_eq!(record(&lab, "./get && java Get").stdout.matches(" bytes: ").count(), 3);
    assert_replays_without(&lab, server);
}

#[test]
fn the_users_proxy_stays_on_the_way() {
    let (mut lab, server) = hosted();
    ["http_proxy", "https_proxy"].into_iter().for_each(|name| lab.set_env(name, &server.proxy));
    record(&lab, "curl -sS https://api.model.test/a http://other.test/b");
    assert_eq!(crate::lab::strings(&lab.show()["http"], "host"), ["api.model.test", "other.test"]);
    assert_replays_without(&lab, server);
}

/// In a network of the test's own, whose name server gives two addresses.
#[test]
fn a_name_that_was_looked_up_is_served_in_both_sandboxes() {
    let mut lab = Lab::new();
    Hosted::prepare(&mut lab);
    lab.write(
        "../hosted/names.py",
        r#"import socket
server = socket.socket(type=socket.SOCK_DGRAM); server.bind(("192.0.2.53", 53)); print(flush=True)
while True:
    query, client = server.recvfrom(512); end = query.index(0, 12) + 5
    found = [b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + bytes([192, 0, 2, last]) for last in (7, 8) if query[end - 3] == 1]
    server.sendto(query[:2] + b"\x81\x80\0\1\0" + bytes([len(found), 0, 0, 0, 0]) + query[12:end] + b"".join(found), client)
"#,
    );
    lab.write(
        "main.py",
        "import sys, urllib.request as u\nprint(u.urlopen(f'https://api.model.test:{sys.argv[1]}/a').read())\n",
    );
    lab.write(
        "../inside.sh",
        "set -e; PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; for last in 7 8 53; do ip address add 192.0.2.$last dev lo; done
        echo nameserver 192.0.2.53 > ../resolv.conf; mount --bind ../resolv.conf /etc/resolv.conf; mkfifo ../ready ../ports
        python3 ../hosted/names.py > ../ready & names=$!
        ADDRESS=0.0.0.0 python3 ../hosted/main.py ../hosted > ../ports & server=$!
        trap 'kill $names $server' EXIT; read -r _ < ../ready; read -r _ port _ < ../ports
        evarc record --http -- python3 main.py $port",
    );
    lab.sh("unshare -rnm bash ../inside.sh");
    assert_eq!(lab.gaps(), [""; 0]);
    let file = lab.keep_only_the_bundle();
    lab.replay_of(&file, &[]).is("identical");
    lab.replay_of(&file, &["--host"]).is("identical");
    lab.on(Machine::Container).replay_of(&file, &[]).is("identical");
}

#[test]
fn the_runs_own_server_is_left_alone() {
    let (lab, server) = hosted();
    lab.write(
        "main.py",
        "import http.server as s, os, threading, urllib.request as u
own = s.HTTPServer(('127.0.0.1', 0), s.BaseHTTPRequestHandler); own.RequestHandlerClass.log_message = lambda *_: 0
own.RequestHandlerClass.do_GET = lambda self: (self.send_response(204), self.end_headers())
threading.Thread(target=own.serve_forever, daemon=True).start()
print(u.urlopen(f'http://127.0.0.1:{own.server_port}').status, u.urlopen(os.environ['HTTP']).read())",
    );
    record(&lab, "python3 main.py");
    assert_eq!(lab.show()["http"].as_array().unwrap().len(), 1);
    assert_replays_without(&lab, server);
}
