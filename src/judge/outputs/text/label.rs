//! What the words that name a number say about it.

use super::super::findings::Form;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Measured(Form),
    /// A duration if it has a fraction, else perhaps a count: `times`, `fit_s`.
    DurationIfFractional,
    /// A result or a setting, which is never volatile.
    Result,
    /// No words, or only such as `mean` and `value`.
    Empty,
    Unknown,
}

const DURATIONS: &str = "time timing timings elapsed took taken duration durations runtime runtimes walltime wallclock \
    cputime uptime latency latencies eta wall";
const UNITS: &str = "seconds secs sec ms msec msecs millis milliseconds us usec micros microseconds ns nanos \
    nanoseconds minutes mins";
const DATES: &str = "timestamp ts date datetime mtime ctime asctime";
const RATES: &str = "throughput fps qps tps rps ips sps mbps gbps gflops tflops";
const PIDS: &str = "pid pids ppid pgid tid getpid";
const RESULTS: &str = "accuracy acc loss error err errors score scores precision recall f1 auc mse rmse mae r2 bleu \
    perplexity ppl reward return lr rate ratio fraction probability count counts number n size length seed steps \
    iterations iters epochs samples rounds moves tries attempts sum result checksum hash digest limit timeout \
    version estimate best fold";
/// What a time can be spent on, as in `time for all samples`.
const WORK: &str = "steps iterations iters epochs samples rounds fold";
/// A time with one of these is a model's result, not the clock's.
const MODELLED: &str = "simulated simulation sim virtual waiting wait arrival survival sojourn service travel \
    reaction hitting mixing stopping predicted residence flight trip";
const FILLERS: &str = "mean avg average median total min max std stdev stddev sd value values is was train \
    training test val eval fit inference cpu user sys real used spent p50 p90 p95 p99 s";
const PREPOSITIONS: &str = "for to of per in on at over by with after during vs";

fn is(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

/// In lower case, parted at marks and where `camelCase` rises.
pub fn words(text: &[u8]) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = b' ';
    for &byte in super::token::plain(text).iter() {
        if byte.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        match byte {
            b'/' => spaced.push_str(" per "),
            b'n' | b't' if previous == b'\\' => {}
            _ if byte.is_ascii_alphanumeric() => spaced.push(byte.to_ascii_lowercase().into()),
            _ => spaced.push(' '),
        }
        previous = byte;
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// The last word that matters decides: `score_time` is a time; `time steps` and `loss over time` are not.
pub fn meaning(label: &[u8]) -> Meaning {
    let words = words(label);
    let words: Vec<&str> = words.iter().map(String::as_str).filter(|word| word.parse::<u64>().is_err()).collect();
    let mut phrases = words.split(|word| is(PREPOSITIONS, word));
    let (head, tail) = (phrases.next().unwrap_or_default(), phrases.next_back());
    let names_its_work = words.last().is_some_and(|last| is(WORK, last));
    let found = match (head, tail.map(phrase)) {
        _ if matches!(words[..], [.., "per", "s" | "sec" | "second"]) => Meaning::Measured(Form::Rate),
        ([.., "created" | "started" | "finished" | "updated" | "ended"], Some(Meaning::Empty))
            if words.ends_with(&["at"]) =>
        {
            Meaning::Measured(Form::Date)
        }
        (_, None) => phrase(head),
        (_, Some(last)) => match (phrase(head), last) {
            (_, Meaning::Result) if label.contains(&b'/') => Meaning::Result,
            (first @ Meaning::Measured(_), Meaning::Result) if names_its_work => first,
            (Meaning::Result, Meaning::Empty) if words.ends_with(&["in"]) => Meaning::Unknown,
            (Meaning::Result, _) if !words.ends_with(&["took"]) => Meaning::Result,
            (_, last @ (Meaning::Measured(_) | Meaning::Result)) => last,
            (Meaning::Empty | Meaning::DurationIfFractional, _) => Meaning::Unknown,
            (first, _) => first,
        },
    };
    let is_modelled = words.windows(2).any(|pair| is(MODELLED, pair[0]) && is("time times duration", pair[1]));
    if is_modelled { Meaning::Result } else { found }
}

fn phrase(words: &[&str]) -> Meaning {
    let end = words.iter().rposition(|word| !is(FILLERS, word)).map_or(0, |last| last + 1);
    match words[..end] {
        [.., "process" | "thread", "id"] | [.., "process"] => Meaning::Measured(Form::Pid),
        ["speed"] | [.., "train" | "training" | "inference" | "download", "speed"] => Meaning::Measured(Form::Rate),
        [.., "wall", "clock"] => Meaning::Measured(Form::Duration),
        [.., before, last] if is(UNITS, last) && is(RESULTS, before) => Meaning::Result,
        [.., last] if is(DURATIONS, last) || is(UNITS, last) => Meaning::Measured(Form::Duration),
        [.., last] if is(DATES, last) => Meaning::Measured(Form::Date),
        [.., last] if is(RATES, last) => Meaning::Measured(Form::Rate),
        [.., last] if is(PIDS, last) => Meaning::Measured(Form::Pid),
        [.., last] if is(RESULTS, last) => Meaning::Result,
        [.., "times"] => Meaning::DurationIfFractional,
        _ if matches!(words, [_, .., "s"]) => Meaning::DurationIfFractional,
        [] => Meaning::Empty,
        _ => Meaning::Unknown,
    }
}
