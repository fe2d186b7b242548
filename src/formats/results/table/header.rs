//! What a header says of its column.

use crate::formats::results::trial::identifier;
use crate::formula::{Unit, is_known_quantity};
use crate::model::Direction;

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// As it is written.
    pub text: String,
    /// Without the unit, as a formula takes it.
    pub name: String,
    pub unit: Option<String>,
    pub better: Option<Direction>,
}

/// What a name says that its column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Subject,
    Instance,
    /// The number of a trial, which tells the order in which they ran.
    Trial,
    /// What tells trials apart, in no order.
    Draw,
    Iteration,
    Status,
    Remark,
    /// In a table with one row for each number: which quantity it is, its unit, and its direction.
    Quantity,
    Unit,
    Better,
    Deviation,
    Error,
    /// A spread of an unknown kind, unless it is a quantity such as a model's error.
    Margin,
    Count,
    /// A number that is more likely a setting than a measurement.
    Setting,
}

const MEANINGS: [(Meaning, &str); 15] = [
    (
        Meaning::Subject,
        "subject system method model algorithm algo tool program implementation impl approach variant library \
         command config configuration compiler engine solver framework codec compressor version",
    ),
    (
        Meaning::Instance,
        "instance workload input dataset data_set benchmark task test testcase test_case case problem file query corpus",
    ),
    (Meaning::Trial, "trial run round rep repetition repeat replicate order run_order"),
    (Meaning::Draw, "seed random_seed fold sample id idx"),
    (Meaning::Iteration, "iteration iter"),
    (Meaning::Status, "status failure exit exit_code exitcode returncode"),
    (Meaning::Remark, "note notes comment comments remark remarks description date timestamp"),
    (Meaning::Quantity, "quantity metric measure"),
    (Meaning::Unit, "unit units"),
    (Meaning::Better, "better"),
    (Meaning::Deviation, "standard_deviation stddev std_dev stdev std sd"),
    (Meaning::Error, "standard_error stderr std_err std_error sem se"),
    (Meaning::Margin, "error err ci ci95 ci_95 95_ci"),
    (Meaning::Count, "count n runs trials samples reps repetitions"),
    (
        Meaning::Setting,
        "thread threads nthreads n k batch bs batch_size cores cpus gpus nodes workers procs processes ranks clients \
         concurrency jobs input_size problem_size img_size image_size resolution block_size chunk_size hidden_size \
         epochs lr learning_rate momentum dropout weight_decay level layers heads dim seq_len shots estimators max_depth",
    ),
];

/// In brackets, these are part of the name and no unit.
const STATISTICS: [&str; 10] = ["mean", "avg", "average", "median", "max", "p50", "p95", "p99", "train", "test"];

impl Header {
    pub fn parse(text: &str) -> Self {
        let (mut rest, mut better) = (text.replace('（', "(").replace('）', ")"), None);
        let signs = [("↑", "higher is better", Direction::Higher), ("↓", "lower is better", Direction::Lower)];
        for (sign, direction) in signs.into_iter().flat_map(|(arrow, words, way)| [(arrow, way), (words, way)]) {
            if let Some(place) = rest.to_ascii_lowercase().find(sign) {
                rest.replace_range(place..place + sign.len(), "");
                better = Some(direction);
            }
        }
        let rest = rest.replace("()", "").replace("[]", "");
        let (name, unit) = split_unit(rest.trim());
        // The case of a unit that is not known is no reason to tell two tables apart, except for bits and bytes.
        let unit = unit.map(|unit| if unit.contains(['b', 'B']) { unit.into() } else { unit.to_lowercase() });
        Self { text: text.into(), name: identifier(name), unit, better }
    }

    pub fn means(&self, meaning: Meaning) -> bool {
        let endings: &[&str] = match meaning {
            Meaning::Trial | Meaning::Draw | Meaning::Iteration => {
                &["_id", "_no", "_nr", "_num", "_number", "_index", "_idx"]
            }
            _ => &["_name"],
        };
        let mut name = endings.iter().find_map(|ending| self.name.strip_suffix(ending)).unwrap_or(&self.name);
        if meaning == Meaning::Setting {
            name = ["num_", "n_"].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
        }
        let is_plural = matches!(meaning, Meaning::Subject | Meaning::Instance);
        self.unit.is_none()
            && words(meaning).any(|word| word == name || is_plural && name.strip_suffix('s') == Some(word))
            || matches!(meaning, Meaning::Deviation | Meaning::Error) && self.spread_of(meaning).is_some()
    }

    /// As `epoch` and `train/global_step` do, and `time_per_step` does not.
    pub fn counts_steps(&self) -> bool {
        let words = Vec::from_iter(self.name.split('_'));
        let is_step = |word: &str| ["step", "epoch", "episode", "generation", "timestep", "timesteps"].contains(&word);
        let is_plain = |word: &&str| ["train", "trainer", "training", "global", "current", "total"].contains(word);
        self.unit.is_none() && words.split_last().is_some_and(|(last, rest)| is_step(last) && rest.iter().all(is_plain))
    }

    /// It moves on as a model is trained.
    pub fn is_learnt(&self) -> bool {
        self.name.split('_').any(|word| ["loss", "acc", "accuracy", "reward", "perplexity", "residual"].contains(&word))
    }

    /// Under a key by which MLflow, Weights & Biases and scripts keep the settings of a run.
    pub fn is_configuration(&self) -> bool {
        let keys = ["config", "cfg", "param", "params", "hparam", "hparams", "hyperparameters", "args"];
        self.name
            .split_once('_')
            .is_some_and(|(key, rest)| keys.contains(&key) && !matches!(rest, "count" | "m" | "b" | "norm"))
            && self.unit.is_none()
    }

    pub fn is_time(&self) -> bool {
        self.unit.as_deref().is_some_and(|unit| Unit::parse(unit).power_of("s") != 0)
    }

    pub fn numbers_trials(&self) -> bool {
        self.means(Meaning::Trial) || self.means(Meaning::Draw)
    }

    /// For `time_sd`, the quantity `time`; for `sd`, an empty name.
    pub fn spread_of(&self, meaning: Meaning) -> Option<&str> {
        words(meaning).find_map(|word| {
            let before = self.name.strip_suffix(word).and_then(|stem| stem.strip_suffix('_'));
            let after = || self.name.strip_prefix(word)?.strip_prefix('_').filter(|_| word.len() > 2);
            (self.name == word).then_some("").or(before).or_else(after)
        })
    }

    /// Whether it holds the `±` of the other column.
    pub fn is_margin_of(&self, other: &Self) -> bool {
        let is_time = |own: &Self| own.unit.as_deref().is_some_and(|unit| Unit::parse(unit).is_like(&Unit::parse("s")));
        let stem = without_mean(&other.name);
        match self.spread_of(Meaning::Margin) {
            None => ["±", "+/-", "+-"].contains(&self.text.as_str()),
            Some("") if self.name.contains("ci") => true,
            Some("") => ["mean", "avg", "average"].contains(&stem) || is_time(self) && is_time(other),
            Some(own) => own == stem && (stem != other.name || is_known_quantity(stem)),
        }
    }

    /// Whether it reads like a header rather than like a title.
    pub fn is_telling(&self) -> bool {
        self.unit.is_some()
            || self.counts_steps()
            || self.name == "size"
            || MEANINGS.iter().any(|(meaning, _)| *meaning != Meaning::Margin && self.means(*meaning))
    }
}

fn words(meaning: Meaning) -> impl Iterator<Item = &'static str> {
    MEANINGS.iter().filter(move |(own, _)| *own == meaning).flat_map(|(_, words)| words.split_whitespace())
}

/// `time_mean` is the quantity `time`, where it has a spread beside it.
pub fn without_mean(name: &str) -> &str {
    let stem = |word: &str| name.strip_suffix(word)?.strip_suffix('_');
    let front = |word: &str| name.strip_prefix(word)?.strip_prefix('_');
    ["mean", "avg"].into_iter().find_map(|word| stem(word).or_else(|| front(word))).unwrap_or(name)
}

pub fn is_unit(text: &str) -> bool {
    text == "%" || text.split('/').all(|word| Unit::is_convertible(word.trim()))
}

/// From `Time (ms)`, `Time [ms]`, `Time / ms`, `time in ms`, `time_ms`, `MB/s` and `seconds`.
fn split_unit(text: &str) -> (&str, Option<&str>) {
    if let Some((name, unit)) = text.strip_suffix([')', ']']).and_then(|open| open.rsplit_once(['(', '['])) {
        let unit = unit.split([',', ';']).next().unwrap_or_default().trim();
        let unit = unit.strip_prefix("in ").unwrap_or(unit);
        return match unit {
            "" | "x" | "×" | "-" => (name, None),
            _ if STATISTICS.contains(&unit.to_lowercase().as_str()) => (text, None),
            _ => (if name.trim().is_empty() { unit } else { name }, Some(unit)),
        };
    }
    // One letter, `min` or `ops` is as likely to be a word of the name.
    let is_plain =
        |unit: &str| is_unit(unit) && !["b", "h", "min", "op", "ops", "day"].contains(&&*unit.to_lowercase());
    if text.len() > 1 && is_plain(text) {
        return (text, Some(text));
    }
    let Some((name, unit)) = text.rsplit_once([' ', '_']).filter(|(_, unit)| is_plain(unit)) else {
        return text.strip_suffix('%').filter(|name| !name.is_empty()).map_or((text, None), |name| (name, Some("%")));
    };
    let name = name.trim_end_matches([' ', '/', ',']);
    match name.to_lowercase().rsplit([' ', '_']).next() {
        Some("per") => (text, None),
        Some("in") if name.len() > 3 && name.is_char_boundary(name.len() - 3) => (&name[..name.len() - 3], Some(unit)),
        _ => (name, Some(unit)),
    }
}
