//! `kill -9` at random moments of record, import, gc and pull. `EVARC_KILLS=1000 tests/run --test kills` is the soak.

mod lab;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use lab::{Lab, strings};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const COMMANDS: [&str; 4] = ["record", "import", "gc", "pull"];
/// A small file, one that is stored in chunks, and one that gets a pack to itself.
const SIZES: [&str; 3] = ["1K", "5M", "9M"];
/// What one kill leaves is there at the next, for this many.
const KILLS_A_STORE: usize = 12;
const MOST_KEPT: usize = 2;

/// How far a command has come. Its changes to the store take little of its time, so half of the kills go by those.
#[derive(Clone, Copy, Debug)]
struct Moment {
    time: Duration,
    changes: usize,
}

impl Moment {
    const NEVER: Self = Self { time: Duration::MAX, changes: usize::MAX };

    fn or_later(self, other: Self) -> Self {
        Self { time: self.time.max(other.time), changes: self.changes.max(other.changes) }
    }

    fn before(end: Self, random: &mut ChaCha8Rng) -> Self {
        match random.random() {
            true => Self { time: end.time.mul_f64(random.random()), ..Self::NEVER },
            false => Self { changes: random.random_range(0..=end.changes), ..Self::NEVER },
        }
    }
}

struct Victim {
    lab: Lab,
    /// The names of bundles whose arrival evarc has reported, and that were not removed since.
    confirmed: BTreeSet<String>,
}

impl Victim {
    fn new() -> Self {
        let lab = Lab::new();
        // They are there from the start so that they can be watched.
        lab.sh("mkdir -p ../store/{packs,refs,unfinished}");
        Self { lab, confirmed: BTreeSet::new() }
    }

    fn watch(&self) -> OwnedFd {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        let changes = WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::MOVED_TO | WatchFlags::DELETE;
        for (folder, flags) in
            [("", changes), ("packs", changes), ("refs", changes), ("unfinished", WatchFlags::CREATE)]
        {
            inotify::add_watch(&events, self.lab.beside("store").join(folder), flags).unwrap();
        }
        events
    }

    /// Returns the moment of the command's end, if that came before the kill.
    fn run(&mut self, args: &[&str], name: Option<&str>, kill_at: Moment, whole_group: bool) -> Option<Moment> {
        let events = self.watch();
        let mut command = self.lab.command("evarc");
        command.args(args).process_group(0).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let reached = wait_for(kill_at, &mut child, &events);
        if child.try_wait().unwrap().is_none() {
            let kill = if whole_group { kill_process_group } else { kill_process };
            kill(Pid::from_child(&child), Signal::KILL).unwrap();
        }
        // This ends when the last of its processes has.
        let mut said = String::new();
        child.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        let status = child.wait().unwrap();
        assert!(status.success() || status.signal() == Some(libc::SIGKILL), "{status}: {said}");
        if status.success() || said.contains("evarc: recorded") {
            self.confirmed.extend(name.map(String::from));
        }
        status.success().then_some(reached)
    }

    /// `verify` comes last, since it rebuilds the index.
    fn check(&self) {
        let log = self.lab.json(&["log"]);
        let kept = strings(&log, "name");
        assert!(self.confirmed.iter().all(|name| kept.contains(name)), "{:?} are not all in {kept:?}", self.confirmed);
        let replay = |logged: &serde_json::Value| {
            let replay = self.lab.replay_of(logged["id"].as_str().unwrap(), &[]);
            // Killing `record` kills its command, and that run is recorded as interrupted.
            // Its replay mostly gets to the end, but a slow one is killed like the recording.
            let has_run_on = logged["exit"] != 0 && replay.0["verdict"] != "identical";
            replay.is(if has_run_on { "inconclusive" } else { "identical" }).0["replay"].as_str().unwrap().to_owned()
        };
        let replays: Vec<_> = log.as_array().unwrap().iter().map(replay).collect();
        self.lab.evarc(&["verify"]).succeeded();
        if !replays.is_empty() {
            self.lab.sh(&format!("evarc rm {}", replays.join(" ")));
        }
    }

    /// The oldest go, which leaves packs that `gc` has to split.
    fn keep_only(&mut self, newest: usize) {
        for name in strings(&self.lab.json(&["log"]), "name").iter().skip(newest) {
            self.lab.evarc(&["rm", name]).succeeded();
            self.confirmed.remove(name);
        }
    }

    fn assert_that_gc_clears_all(mut self) {
        self.keep_only(0);
        self.lab.evarc(&["gc"]).succeeded();
        assert_eq!(self.lab.sh("find ../store/{packs,refs,unfinished} -mindepth 1").stdout, "");
    }
}

/// Or for the child's end.
fn wait_for(moment: Moment, child: &mut Child, events: &OwnedFd) -> Moment {
    let (start, mut changes, mut buffer) = (Instant::now(), 0, [MaybeUninit::uninit(); 4096]);
    let mut reader = inotify::Reader::new(events, &mut buffer);
    while changes < moment.changes && start.elapsed() < moment.time {
        if reader.next().is_ok() {
            changes += 1;
        } else if child.try_wait().unwrap().is_some() {
            break;
        } else {
            let _ = poll(&mut [PollFd::new(events, PollFlags::IN)], Some(&Timespec { tv_sec: 0, tv_nsec: 500_000 }));
        }
    }
    Moment { time: start.elapsed(), changes }
}

fn make_data(lab: &Lab, size: &str) {
    lab.sh(&format!("head -c {size} /dev/urandom > data"));
}

fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn after_a_kill_the_store_verifies_and_every_confirmed_bundle_replays() {
    let author = Lab::new();
    for size in SIZES {
        make_data(&author, size);
        author.sh(&format!(
            "evarc record --name {size} -o {size}.evarc -- cksum data && evarc push {size} remote && chmod -R a+rX ."
        ));
    }
    let of_author = |name: &str| author.path(name).display().to_string();
    let mut random = ChaCha8Rng::seed_from_u64(setting("EVARC_KILLS_SEED", 1) as u64);
    let (mut victim, mut ends) = (Victim::new(), BTreeMap::new());
    for kill in 0..setting("EVARC_KILLS", 36) {
        let command = COMMANDS[kill % COMMANDS.len()];
        // A command that ends before its moment was not killed, and does not count.
        for attempt in 0.. {
            assert!(attempt < 100, "{command} cannot be killed in time");
            let size = SIZES[random.random_range(..SIZES.len())];
            let own = format!("own-{kill}-{attempt}");
            let (file, remote) = (of_author(&format!("{size}.evarc")), of_author("remote"));
            let (args, name) = match command {
                "record" => (vec![command, "--name", &own, "--", "cksum", "data"], Some(&*own)),
                "import" => (vec![command, &file], Some(size)),
                "pull" => (vec![command, &remote, size], Some(size)),
                _ => (vec![command], None),
            };
            if command == "record" {
                make_data(&victim.lab, size);
            }
            let moment = ends.get(&(command, size)).map_or(Moment::NEVER, |end| Moment::before(*end, &mut random));
            println!("kill {}: {args:?} at {moment:?}", kill + 1);
            let end = victim.run(&args, name, moment, random.random());
            if end.is_none() {
                victim.check();
            }
            victim.keep_only(MOST_KEPT);
            let Some(end) = end else { break };
            let longest = ends.entry((command, size)).or_insert(end);
            *longest = end.or_later(*longest);
        }
        if (kill + 1) % KILLS_A_STORE == 0 {
            std::mem::replace(&mut victim, Victim::new()).assert_that_gc_clears_all();
        }
    }
}
