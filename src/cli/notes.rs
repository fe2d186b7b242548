//! The words of each notice, and the next step. The library's reports and a replay's bundle hold them too.

use super::{docker_run, misses};
use crate::formula::shown::number;
use crate::model::component::Key;
use crate::model::judgement::{Note, Step};
use crate::model::notice::Typed;
use crate::model::notice::{NotJudged, Notice, Placing, Reach, Unheld, Whose};
use crate::model::{GapKind, OutcomeId, path};
use crate::text::{command_line, count, some_of};

const CHANGES_NAMED: usize = 6;
const FIGURES_PLACED: usize = 4;

impl From<Notice> for Note {
    fn from(notice: Notice) -> Self {
        Self { text: text(&notice), hint: hint(&notice), step: step(&notice) }
    }
}

fn text(notice: &Notice) -> String {
    use Notice::*;
    match notice {
        WithoutGpu(lack) => format!("the replay ran without a GPU: the recorded command {lack}"),
        Gap(gap) => format!("when recorded, {gap}"),
        SecretTakenFrom(file @ Key::File(_)) => format!("the secrets of {file} were withheld"),
        SecretTakenFrom(key) => format!("a secret in {key} was withheld"),
        Withheld(key, _) => format!("{key} was withheld"),
        StillWithheld(names) => format!("withheld from the recording: {}", names.join(", ")),
        Refused(text) | FromRun(text) => text.clone(),
        NoProc => "this container has no /proc".into(),
        OrderNotRestored(order) => format!("a container cannot restore {order}"),
        TimedOut { seconds } => format!("the replay was ended after {seconds:.0} s"),
        Failed(failure) => failure.detail.clone(),
        NeedsInstructions(sets) => {
            format!("the program needs instructions that this CPU lacks, among: {}", sets.join(" "))
        }
        LacksInstructions(sets) => format!("this CPU lacks instructions that the recording had: {}", sets.join(" ")),
        Emulated { emulator, is_suspect: false } => {
            format!("the replay ran under the emulator {emulator}, so its timings say nothing of the recorded ones")
        }
        Emulated { emulator, is_suspect: true } => {
            format!("the emulator {emulator} is a suspect: it offers other instructions than the recorded processor")
        }
        ReadPlaceholder(file) => format!("the run read {file}, which the recording saw but did not read"),
        WantedHistory(folder) => format!("the run wanted history of {folder}, which the bundle leaves out"),
        WantedFiles(files) => format!("the run wanted what the bundle lacks: {}", files.join(", ")),
        UnusedFile { given, .. } => format!("--with names {given}, which the run did not read"),
        NotExplained(error) => format!("the divergence could not be explained: {error}"),
        CannotApply(key) => format!("{key} may have had no effect: neither the bundle nor this machine has its files"),
        ReadKernelFiles(files) => format!("the run read {}, which a replay cannot restore", some_of(files, 3)),
        LastWords(words) => format!("its standard error ends with: {words}"),

        RecordingFailed(exit) => {
            format!("the recorded run failed with exit status {exit}, so it may have no result to confirm")
        }
        LeftToDaemon(gap, _) => format!("the recording has a gap: {gap}"),
        Open(outcome, _) => format!("{} is not settled", outcome.name),
        ReaderChose(flags) => format!("the reader, not the author, chose what is judged: {}", command_line(flags)),
        NotRepeated { seconds } => {
            format!("a run takes {seconds:.0} s, so it was not repeated to see whether it differs by chance")
        }
        Guessed(outputs) => {
            format!(
                "some fields of {} were taken for timings or dates, though too few runs could show it",
                some_of(outputs, 3)
            )
        }
        FilesByChance(_) => "a file that comes out otherwise in every run cannot be confirmed".into(),
        PrintedByChance { .. } => "the recording has too few runs to confirm a result that varies by chance".into(),

        NewCells(names) => format!("the recording has nothing to compare these cells with: {}", names.join("; ")),

        SoFar { reach, agrees: true } => agreement(reach),
        SoFar { reach, .. } => format!("the output differs within {}", first(reach)),
        EndedInAgreement => "the run was ended at the budget, so its final results are not checked".into(),
        EndedAtDifference { reach, is_settled: true } => {
            format!("the run was ended after {}, where it differs in the same way in two runs", first(reach))
        }
        EndedAtDifference { reach, .. } => {
            format!("the run was ended after {}, and no second run has shown the difference to be steady", first(reach))
        }
        NothingSoFar(_) => "within the budget the run wrote too little to judge; it may hold its output back".into(),

        FirstPeer(peer) => format!("the run has connected to {peer}, which a replay will not reach"),
        ContainerDaemon(_) => "the run talks to a container daemon, whose work evarc cannot see or replay".into(),
        RefusedCertificate(host) => {
            format!("a client refused the run's certificate for {host}, so its first connection failed")
        }
        PeerOutOfReach(gap) => format!("this replay has no network, and may fail or wait: when recorded, {gap}"),
        RepeatsWrites(writes) => {
            let writes = writes.iter().map(|(request, times)| format!("{request} ({})", count(*times, "time")));
            format!(
                "--network sends real requests, which may cost or change something: {}",
                some_of(&Vec::from_iter(writes), 3)
            )
        }
        Missed { miss, .. } => misses::text(miss),
        LookedUpName => "the run looked up a name that the recording has no reply from".into(),
        RecordedReplies(number) => format!(
            "the replies to {} came from the recording: that checks the analysis and not the model or the server, and latencies are not judged",
            count(*number, "request")
        ),
        LiveReplies(number) => {
            format!("the live servers answered {}; latencies are not judged", count(*number, "request"))
        }

        NeededChance { outcomes, pins } => {
            let clock =
                if *pins > 0 { format!(" and {} of the clock", count(*pins, "reading")) } else { String::new() };
            format!(
                "{} needed the recorded randomness{clock}: the run is repeatable, which does not show that its result is typical",
                some_of(outcomes, 3)
            )
        }
        HadChance => {
            "the run had the recorded randomness; if it needs that, it is repeatable and may not be typical".into()
        }
        ChanceNotHeld(why) => unheld(*why).into(),
        AmongFresh(placings) => among_fresh(placings),

        PrepareNotRepeated => {
            "`prepare` cannot be repeated here, so what it made is as recorded, whatever was changed".into()
        }
        PreparedByChance(file) => {
            format!("data that `prepare` makes differently every time is as recorded, such as {file}")
        }
        PreparedWithout(gap) => format!("`prepare` ran again without a device: when recorded, it {gap}"),

        NoTrials(obstacle) => format!("no trial was run, since the recorded command {obstacle}"),
        NotPaired(error) => format!("the recorded world does not run here ({error}), so the trials are not paired"),
        RoundFails { round, why } => {
            format!("round {} was not recorded and fails ({why}), so it is left out and is the last", round + 1)
        }
        MoreTrials { done, more, is_over_budget, .. } => {
            let cause = if *is_over_budget { "the budget ran out" } else { "the trials ended" };
            format!("{cause} after round {done}; about {more} more would settle what is open")
        }
        RoundsNotJudged { first, last, why } => rounds_not_judged(first + 1, last + 1, *why),
        MixedMachines { whose: Whose::Recorded, mixture } => format!("as recorded, {mixture}"),
        MixedMachines { whose: Whose::Replayed, mixture } => format!("as replayed, {mixture}"),
        MixedMachines { whose: Whose::A, mixture } => format!("in A, {mixture}"),
        MixedMachines { whose: Whose::B, mixture } => format!("in B, {mixture}"),
        NoFigureJudged { file, was_run_once } => {
            let why = if *was_run_once { ": it was recorded in one run" } else { "" };
            format!("no figure of {file} is confirmed or refuted{why}")
        }
        QuickRunsAll { why } => format!("--quick runs everything, since {why}"),
        Subset { instances, of, unjudged } => subset(instances, *of, unjudged),

        SameSubject => "the subject is the same on both sides".into(),
        SameWorlds => {
            "nothing that the run uses differs in the subject, so nothing was run and nothing is worse".into()
        }
        WithheldConfounders(names) => format!("withheld, and so a possible confounder: {}", names.join(", ")),
        OtherWork(key) => format!("the two did not do the same work: {key} differs"),
        TwoSittings { has_confounders: false, .. } => {
            "these figures were measured at different times, and timings drift".into()
        }
        TwoSittings { .. } => {
            "these figures were measured at different times, and any confounder may account for a ratio".into()
        }
        OtherMachines(_) => "the two come from different kinds of machine".into(),
        ImportsSayLittle { know_machine: true } => {
            "imported results do not say what code, inputs and settings made them".into()
        }
        ImportsSayLittle { .. } => {
            "it is not known whether both ran on one kind of machine, with the same inputs and settings".into()
        }
        NothingInCommon => "the two have no measurement in common".into(),
        HarnessHidesDrift => {
            "timings drift between processes and over time, and the results of a harness do not show by how much".into()
        }
        ControlUnlikeRecording(changes) => {
            let named = changes.iter().take(CHANGES_NAMED).map(|(name, change)| format!("{name} {change}"));
            format!("A's world does not give A's recorded results here: {}", Vec::from_iter(named).join(", "))
        }

        PaperPrintsOther { printed, attached } => {
            format!("the paper prints the id of the bundle {printed}, so its numbers may not be those of {attached}")
        }

        BaseUnlikeRecording => "the unchanged world does not give the recorded result here".into(),
    }
}

fn hint(notice: &Notice) -> Option<String> {
    use Notice::*;
    Some(match notice {
        Gap(gap) if gap.kind == GapKind::Network => {
            "--network lets the replay reach it, and all else on your network".into()
        }
        RefusedCertificate(host) => format!("if it has roots of its own, record with --http-except {host}"),
        ContainerDaemon(client) => format!("stop now, and run: {}", command_line(&docker_run::as_record(client))),
        PeerOutOfReach(_) => "--network lets it out; its author can record with --http".into(),
        FirstPeer(_) => "if that is HTTP or HTTPS, stop now and add --http, which keeps the replies".into(),
        Missed { miss, lacks_entropy } => {
            let ignoring = misses::ignorable(miss).map(|names| {
                let flags = names.into_iter().flat_map(|name| ["--ignore-field".into(), name]);
                format!("if that is only a date or an id: {}", command_line(&Vec::from_iter(flags)))
            });
            let seeding = lacks_entropy
                .then(|| "if it is drawn at random, its author can set a seed or record with --reveal entropy".into());
            Vec::from_iter(["--network asks the live server".to_owned()].into_iter().chain(ignoring).chain(seeding))
                .join("; ")
        }
        LookedUpName | SecretTakenFrom(Key::Http(_)) => "--network asks the live server".into(),
        RecordedReplies(_) => "--network asks the live servers, and judges against the recording".into(),
        SecretTakenFrom(Key::File(file)) => format!("supply it: --with {}=LOCAL", path::text(file)),
        SecretTakenFrom(Key::Subject(_) | Key::Instance(_) | Key::Factor(_)) => {
            "only its author can put that right, by passing it in a variable".into()
        }
        Withheld(_, label) => format!("if the run uses it: --env {label}=VALUE"),
        StillWithheld(names) => {
            let variable = names.iter().find_map(|name| Key::named(name).variable_name()).unwrap_or("NAME".into());
            format!("supply what the run uses: --env {variable}=VALUE, or for a file --with PATH=LOCAL")
        }
        Refused(_) => "replay it where user namespaces are allowed; see `evarc doctor`".into(),
        NoProc => "mount it, as container runtimes do".into(),
        OrderNotRestored(_) => "EVARC_ISOLATION=translation does, if the container allows ptrace".into(),
        TimedOut { .. } => "allow it more time with --timeout".into(),
        NeedsInstructions(_) => "replay it on a CPU that has them".into(),
        WantedHistory(folder) => {
            format!("supply it: --with {folder}=LOCAL; its author can record with --reveal {folder}")
        }
        WantedFiles(files) => format!("supply it: --with {}=LOCAL", files.first()?),
        UnusedFile { nearest, .. } => format!("did you mean {}?", nearest.as_ref()?),
        NotExplained(error) => error.hint()?.into(),
        LeftToDaemon(..) => "its author can record a command that waits for all that it starts".into(),
        CannotApply(_) => "supply them with --with".into(),
        NeededChance { .. } | HadChance => "--fresh draws anew, and shows where the recorded figures lie".into(),
        ChanceNotHeld(Unheld::Withheld) => {
            "its author can record with --reveal entropy, if it made no key or salt".into()
        }
        ChanceNotHeld(Unheld::Ids | Unheld::Addresses | Unheld::NoTracer) => {
            "replay it where ptrace and user namespaces are allowed; see `evarc doctor`".into()
        }
        EndedInAgreement | EndedAtDifference { is_settled: false, .. } => {
            "replay without --quick to check all of it".into()
        }
        SameWorlds => "if it should differ, build it before you record".into(),
        NotRepeated { .. } | NothingSoFar(_) => "--budget allows more time".into(),
        FilesByChance(_) => "set a seed, or leave it out with --ignore-file".into(),
        PrintedByChance { .. } => "its author can set a seed, or record it with -n and --metric".into(),
        MoreTrials { done, more, has_budget, .. } => {
            format!("replay with --trials {}{}", done + more, if *has_budget { " and a larger --budget" } else { "" })
        }
        MixedMachines { whose: Whose::Recorded | Whose::Replayed, .. } => {
            "--sbatch=--constraint=NAME keeps to one kind".into()
        }
        NoFigureJudged { was_run_once: true, .. } => "`evarc record -n 5 --read` adds untraced runs".into(),
        Subset { .. } => "replay without --quick to check every instance".into(),
        OtherWork(_) => "if that is what you compare, name it with --subject".into(),
        TwoSittings { has_subject, .. } => {
            let flags = if *has_subject { "--control" } else { "--subject PATTERN --control" };
            format!("{flags} runs both subjects side by side in A's world")
        }
        OtherMachines(fact) => format!("if the machines are what you compare, say so with --subject {fact}"),
        HarnessHidesDrift => "record each side with `evarc record --read FILE`, and run them side by side with \
             `evarc compare --subject PATTERN --control`"
            .into(),
        PaperPrintsOther { .. } => "its author can run `evarc latex` and typeset it again, or attach the other".into(),
        BaseUnlikeRecording => "`evarc replay` says what the run lacks; --outcome leaves other outcomes aside".into(),
        _ => return None,
    })
}

fn step(notice: &Notice) -> Option<Step> {
    use Notice::*;
    let flag = |name: &str, value: String| vec![name.into(), value];
    let supply = |place: &String| flag("--with", format!("{place}=LOCAL"));
    Some(Step::Flags(match notice {
        Gap(gap) if gap.kind == GapKind::Network => vec!["--network".into()],
        Missed { .. } | LookedUpName | SecretTakenFrom(Key::Http(_)) => vec!["--network".into()],
        SecretTakenFrom(file @ Key::File(_)) => supply(&file.bare()),
        Withheld(_, label) => flag("--env", format!("{label}=VALUE")),
        TimedOut { seconds } => flag("--timeout", format!("{:.0}s", 10.0 * seconds.max(1.0))),
        WantedHistory(place) | ReadPlaceholder(place) => supply(place),
        WantedFiles(files) => supply(files.first()?),
        Refused(_) => return Some(Step::Command(vec!["evarc".into(), "doctor".into()])),
        NotRepeated { seconds } => flag("--budget", format!("{:.0}m", (seconds / 10.0).ceil())),
        NothingSoFar(budget) => flag("--budget", format!("{}s", 4 * budget.as_secs().max(1))),
        FilesByChance(files) => {
            files.iter().take(CHANGES_NAMED).flat_map(|file| flag("--ignore-file", globset::escape(file))).collect()
        }
        PrintedByChance { label, command } if !command.words.is_empty() => {
            let pattern =
                label.as_ref().map_or("REGEX".into(), |label| format!(r"{}\W+?(-?[\d.]+)", regex::escape(label)));
            let flags = ["-n", "20", "--metric", &format!("result={pattern}")];
            return Some(record_again(command, &flags, &command.words));
        }
        // `cat` ends only once every process that has the command's output has ended.
        LeftToDaemon(_, command) if !command.words.is_empty() => {
            let line = format!("{} | cat", command_line(&command.words));
            return Some(record_again(command, &[], &["sh", "-c", &line].map(String::from)));
        }
        Open(outcome, runs) => match (&outcome.id, &outcome.lines) {
            (OutcomeId::File(file), _) => flag("--ignore-file", globset::escape(file)),
            (_, Some([line, _])) => {
                let words = line.split(|letter: char| letter.is_ascii_digit() || ".-+ ".contains(letter));
                let words: Vec<_> = words.filter(|word| !word.is_empty()).map(regex::escape).collect();
                flag("--ignore", format!(r"^[-+.\d ]*{}[-+.\d ]*$", words.join(r"[-+.\d ]*")))
            }
            _ if outcome.interval.is_some() => flag("--trials", (3 * runs).to_string()),
            _ => return None,
        },
        MoreTrials { done, more, .. } => flag("--trials", (done + more).to_string()),
        _ => return None,
    }))
}

fn first(Reach { done, of, unit }: &Reach) -> String {
    format!("the first {} of {}", done.max(&1), count(*of, unit))
}

pub fn agreement(reach: &Reach) -> String {
    format!("{} {} identical", first(reach), if reach.done == 1 { "is" } else { "are" })
}

fn unheld(why: Unheld) -> &'static str {
    match why {
        Unheld::Withheld => "recorded entropy is withheld, since it could remake a secret",
        Unheld::Network => "with --network a replay draws fresh entropy",
        Unheld::NoTracer => "the recorded entropy could not be served, since ptrace is forbidden here",
        Unheld::Ids => "this sandbox could not restore the recorded process ids",
        Unheld::Addresses => "this sandbox could not restore the recorded address layout",
        Unheld::OtherDraws => "with the recorded entropy it repeats here, but did not use it as the recording did",
        Unheld::Timers => "it follows the clock, and to replay those readings would fake a duration",
        Unheld::Scheduling { is_shown: true } => {
            "scheduling is the reason: with the recorded randomness it still varies, and on one CPU it does not"
        }
        Unheld::Scheduling { is_shown: false } => {
            "scheduling is the likely reason: with the recorded randomness it still varies, and it runs threads or processes"
        }
        Unheld::OtherSource => {
            "with the recorded randomness it still varies, so it draws from something that was not recorded"
        }
    }
}

fn among_fresh(placings: &[Placing]) -> String {
    let place = |Placing { name, recorded, range: [low, high], lower, runs }: &Placing| {
        let [recorded, low, high] = [*recorded, *low, *high].map(number);
        format!("{name} {recorded}, as recorded, is above {lower} of {} ({low} to {high})", count(*runs, "fresh run"))
    };
    match Vec::from_iter(placings.iter().rev().map(place).take(FIGURES_PLACED)) {
        places if places.is_empty() => "with fresh randomness the results come out otherwise each time".into(),
        places => places.into_iter().rev().collect::<Vec<_>>().join("; "),
    }
}

fn rounds_not_judged(first: u32, last: u32, why: NotJudged) -> String {
    let which = if first == last { format!("trial {first}") } else { format!("trials {first} to {last}") };
    let why = match why {
        NotJudged::EarlierDiverged => "an earlier trial has diverged",
        NotJudged::OverBudget => "the budget ran out",
        NotJudged::OnlyFirstIsHeld => "the bundle holds only the first trial's",
        NotJudged::NotInBothWorlds => "they were not run in both worlds",
    };
    format!("where a command holds {{trial}}, the stdout and files of {which} were not judged: {why}")
}

fn subset(instances: &[String], of: usize, unjudged: &[String]) -> String {
    let mut text = format!(
        "the verdict rests on a random subset, {} of {of} instances ({}); the others were not run, and the values \
         and claims are estimated from these",
        instances.len(),
        some_of(instances, 6)
    );
    if !unjudged.is_empty() {
        text += &format!("; only the whole suite can judge {}", some_of(unjudged, 4));
    }
    text
}

fn record_again(earlier: &Typed, flags: &[&str], command: &[String]) -> Step {
    let image = earlier.image.iter().flat_map(|name| ["--image", name]);
    let start = ["evarc", "record"].into_iter().chain(image).chain(flags.iter().copied()).chain(["--"]);
    Step::Command(start.map(String::from).chain(command.iter().cloned()).collect())
}
