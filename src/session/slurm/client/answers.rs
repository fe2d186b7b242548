//! Reads what Slurm's programs print.

/// What `Queued` is read from. Each column is wide enough to end in a blank.
pub const COLUMNS: &str = "ArrayJobID:24,ArrayTaskID:16,State:24,exit_code:16,Name:64,Reason:128";

/// Jobs in any other state are waiting, running or held.
const ENDS: [&str; 8] =
    ["FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"];
const IN_TURN: [&str; 4] = ["None", "Priority", "Resources", "Prolog"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most tasks in one array; 1 where arrays are forbidden.
    pub array: usize,
    /// The most jobs and tasks that the controller holds, of all users together.
    pub jobs: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    pub job_name: String,
    /// 0 for a job that is no array.
    pub index: usize,
    pub state: State,
    /// Why it is pending, unless it only waits its turn.
    pub hindrance: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Pending,
    Running,
    Completed,
    /// With Slurm's word for the end, and the script's exit code.
    Ended(String, u32),
}

impl Limits {
    pub fn parse(config: &str) -> Self {
        let setting = |name: &str| {
            config.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == name).map(|it| it.1)
        };
        let number = |text: &str| text.trim().parse::<usize>().ok();
        let tasks = setting("SchedulerParameters")
            .and_then(|list| list.split(',').find_map(|item| number(item.trim().strip_prefix("max_array_tasks=")?)));
        let array = setting("MaxArraySize").and_then(number).unwrap_or(1001).min(tasks.unwrap_or(usize::MAX));
        Self { array: array.max(1), jobs: setting("MaxJobCount").and_then(number).unwrap_or(10_000) }
    }
}

impl Queued {
    pub fn parse(line: &str) -> Option<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [_, index, state, exit, job_name, ref reason @ ..] = words[..] else { return None };
        // Some releases print `CODE:SIGNAL`, others the status as wait(2) gives it.
        let code = match exit.split_once(':') {
            Some((code, _)) => code.parse().unwrap_or(0),
            None => exit.parse().unwrap_or(0) >> 8,
        };
        let state = match state {
            "PENDING" => State::Pending,
            "COMPLETED" => State::Completed,
            _ if ENDS.contains(&state) => State::Ended(state.into(), code),
            _ => State::Running,
        };
        let is_hindered = state == State::Pending && reason.first().is_some_and(|word| !IN_TURN.contains(word));
        let hindrance = is_hindered.then(|| reason.join(" "));
        Some(Self { job_name: job_name.into(), index: index.parse().unwrap_or(0), state, hindrance })
    }
}

/// `--parsable` prints `ID` or `ID;CLUSTER`, after whatever a site's wrapper has to say.
pub fn job(printed: &str) -> Option<(&str, Option<&str>)> {
    let mut lines =
        printed.lines().rev().map(|line| line.split_once(';').map_or((line, None), |it| (it.0, Some(it.1.trim()))));
    lines.find(|(id, _)| id.parse::<u64>().is_ok())
}

/// sbatch exits with 1 for every failure, so only its words tell a full queue from a mistake.
pub fn may_pass(complaint: &str) -> bool {
    const SIGNS: [&str; 14] = [
        "maxsubmit",
        "grpsubmit",
        "job array specification",
        "temporarily",
        "timed out",
        "unable to contact",
        "zero bytes were transmitted",
        "standby mode",
        "rate limit exceeded",
        "unexpected message received",
        "communication connection failure",
        "message send failure",
        "message receive failure",
        "connection refused",
    ];
    SIGNS.iter().any(|sign| complaint.to_ascii_lowercase().contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tighter_limit_on_arrays_binds_and_none_means_single_jobs() {
        let config = "MaxArraySize   = 50\nMaxJobCount = 70\nSchedulerParameters = bf_continue,max_array_tasks=8\n";
        assert_eq!(Limits::parse(config), Limits { array: 8, jobs: 70 });
        assert_eq!(Limits::parse("MaxArraySize = 0").array, 1);
        assert_eq!(Limits::parse(""), Limits { array: 1001, jobs: 10_000 });
    }

    #[test]
    fn a_line_of_the_queue_is_read_in_both_forms_of_its_exit_code() {
        let state = |line| Queued::parse(line).map(|task| (task.index, task.state));
        assert_eq!(state("7 3 FAILED 23040 evarc-a"), Some((3, State::Ended("FAILED".into(), 90))));
        assert_eq!(state("7 N/A FAILED 90:0 evarc-a"), Some((0, State::Ended("FAILED".into(), 90))));
        assert_eq!(state("7 1 SUSPENDED 0 evarc-a"), Some((1, State::Running)));
        assert_eq!(state("CLUSTER: east"), None);
        let hindrance = |reason| Queued::parse(&format!("7 1 PENDING 0 evarc-a {reason}")).unwrap().hindrance;
        assert_eq!((hindrance("Priority"), hindrance("Nodes are DOWN")), (None, Some("Nodes are DOWN".into())));
    }

    #[test]
    fn a_full_queue_is_told_from_a_mistake() {
        assert!(may_pass(
            "QOSMaxSubmitJobPerUserLimit; Batch job submission failed: Job violates accounting/QOS policy"
        ));
        assert!(!may_pass("QOSMaxWallDurationPerJobLimit; Job violates accounting/QOS policy (job submit limit, ...)"));
        for passing in [
            "Zero Bytes were transmitted or received",
            "Slurm backup controller in standby mode",
            "Rate limit exceeded",
            "Unexpected message received",
            "Communication connection failure",
        ] {
            assert!(may_pass(&format!("Batch job submission failed: {passing}")), "{passing}");
        }
        assert_eq!(job("Welcome\n41;east\n"), Some(("41", Some("east"))));
    }
}
