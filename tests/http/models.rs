//! Whether the code, the prompt or the model moved a score.

use serde_json::Value;

use crate::lab::hosted::Hosted;
use crate::lab::{Machine, strings};
use crate::{hosted, record, with_evaluation};

fn causes(report: &Value) -> Vec<String> {
    let all = report["causes"].as_array().unwrap().iter();
    all.map(|cause| format!("{} {}", cause["evidence"].as_str().unwrap(), cause["components"][0].as_str().unwrap()))
        .collect()
}

#[test]
fn a_changed_scorer_is_the_cause_with_the_server_gone() {
    let (lab, server) = with_evaluation();
    assert_eq!(record(&lab, "python3 main.py").stdout, "accuracy 1.0\n");
    drop(server);
    lab.write("../strict.py", "def is_right(text, sum): return text == str(sum)\n");
    assert_eq!(causes(&lab.replay(&["--with", "scorer.py=../strict.py"]).is("diverged").0), ["proven file:scorer.py"]);
}

#[test]
fn the_live_server_is_asked_once_and_a_changed_model_is_the_cause() {
    let (lab, server) = with_evaluation();
    record(&lab, "python3 main.py");
    let id = lab.id_of("latest");
    let same = lab.evarc(&["replay", &id, "--network"]).succeeded();
    assert!(same.stderr.contains("sends real requests") && same.stdout.contains("identical"), "{same:?}");
    lab.write("../hosted/worse", "");
    let changed = lab.replay_of(&id, &["--network"]);
    assert_eq!(causes(&changed.is("diverged").0), [format!("proven http:POST {}/v1/chat/completions", server.secure)]);
    assert_eq!(Hosted::asked(&lab), 3 * 8);
    let replay = changed.0["replay"].as_str().unwrap();
    let shown = lab.evarc(&["diff", &id, replay]).stdout;
    assert!(shown.contains(r#"+choices[0].message.content: "It is 13""#), "{shown}");

    let lab = lab.on(Machine::Ubuntu);
    lab.replay_of(&id, &["--network", "--no-explain"]).is("diverged");
    drop(server);
    lab.replay_of(replay, &[]).is("identical");
}

#[test]
fn of_two_recordings_the_prompt_is_the_cause_and_not_the_replies_that_follow_from_it() {
    let (lab, server) = with_evaluation();
    lab.sh("evarc record --http --name a -- python3 main.py && echo -n 'What is {} + 11?' > prompt.txt");
    lab.sh("evarc record --http --name b -- python3 main.py");
    drop(server);
    assert_eq!(causes(&lab.json(&["explain", "a", "b"])), ["proven file:prompt.txt"]);
}

#[test]
fn a_latency_is_not_judged() {
    let (lab, server) = hosted();
    let program = "import os, time, urllib.request as u\nstart = time.time()\n\
        u.urlopen(os.environ['HTTP'] + '/completions', b'{\"model\": \"m\", \"prompt\": \"slowly\"}').read()\n\
        print(f'waited {time.time() - start:.2f}')";
    lab.write("main.py", program);
    record(&lab, "python3 main.py");
    drop(server);
    let replay = lab.replay(&[]);
    assert_eq!(replay.is("consistent").notes("latencies are not judged").0["recorded_replies"], true);
}

#[test]
fn show_and_the_report_list_hosts_models_and_requests() {
    let (lab, server) = with_evaluation();
    record(&lab, "python3 main.py");
    let host = server.secure.trim_start_matches("https://");
    assert!(lab.evarc(&["show", "latest"]).stdout.contains(&format!("{host}: 8 requests to adder-1")));
    lab.sh("evarc report latest -o ../page.html");
    assert!([host, "adder-1"].iter().all(|text| lab.read("../page.html").contains(text)));
    let names = strings(&lab.show()["components"], "name");
    assert!(!names.iter().any(|name| name.contains("evarc-trust") || name.contains("CA_BUNDLE")), "{names:?}");
}
