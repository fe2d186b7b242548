//! The `[slurm]` table, and the flags that stand for it. None of it goes into a bundle.

use std::time::Duration;

use super::node::{Checked, Node};
use super::parse_seconds;
use crate::formula::Mistake;

/// Options that evarc sets itself, or that would break its hold on the jobs; each with its short form.
const RESERVED: [(&str, &str); 11] = [
    ("array", "-a"),
    ("chdir", "-D"),
    ("error", "-e"),
    ("export", ""),
    ("export-file", ""),
    ("job-name", "-J"),
    ("output", "-o"),
    ("requeue", ""),
    ("test-only", ""),
    ("wait", "-W"),
    ("wrap", ""),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlurmSettings {
    /// For sbatch. Of two that set the same thing, the later counts.
    pub options: Vec<String>,
    /// How often a task that failed is tried again.
    pub retries: Option<u32>,
    /// The most tasks that are queued or running at once.
    pub parallel: Option<u32>,
    /// How many tasks the trials are divided among.
    pub jobs: Option<u32>,
}

impl SlurmSettings {
    pub fn overruled_by(self, flags: &Self) -> Self {
        Self {
            options: [self.options, flags.options.clone()].concat(),
            retries: flags.retries.or(self.retries),
            parallel: flags.parallel.or(self.parallel),
            jobs: flags.jobs.or(self.jobs),
        }
    }
}

/// One option as sbatch takes it, from `--mem=4G`, `--mem 4G`, `mem=4G` or `-N 1`.
pub fn sbatch_option(text: &str) -> Result<String, String> {
    let text = text.trim();
    let (name, value) = text.split_once(['=', ' ']).map_or((text, None), |(name, value)| (name, Some(value.trim())));
    let is_short = name.starts_with('-') && !name.starts_with("--");
    let long = name.trim_start_matches('-').replace('_', "-");
    if long.is_empty() {
        return Err("write an option of sbatch, such as --mem=4G".into());
    }
    let is_meant = |(reserved, short): &&(&str, &str)| match is_short {
        true => !short.is_empty() && name.starts_with(short),
        false => *reserved == long,
    };
    if let Some((reserved, _)) = RESERVED.iter().find(is_meant) {
        return Err(format!("sbatch's --{reserved} cannot be chosen: evarc runs and watches the jobs itself"));
    }
    Ok(match value {
        Some(value) if name == "-M" => format!("--clusters={value}"),
        Some(value) if is_short && name.len() == 2 => format!("{name}{value}"),
        _ if is_short => text.into(),
        Some(value) if long == "time" => format!("--time={}", minutes(value).unwrap_or(value.into())),
        Some(value) => format!("--{long}={value}"),
        None => format!("--{long}"),
    })
}

/// Of a time with a unit, such as `2h`. Slurm's own forms are left to it: there a bare number is minutes.
fn minutes(time: &str) -> Option<String> {
    let seconds = parse_seconds(time).filter(|_| time.ends_with(char::is_alphabetic))?;
    // Whole nanoseconds, or the last bit of `1.1h` would add a minute.
    let nanoseconds = Duration::try_from_secs_f64(seconds).ok()?.as_nanos();
    Some(nanoseconds.div_ceil(Duration::from_secs(60).as_nanos()).to_string())
}

/// Of a file that need hold nothing else, as a reviewer's does not.
pub fn read_slurm(file: &str, content: &[u8]) -> crate::Result<SlurmSettings> {
    super::read_document(file, content, |root| read(root.table(&super::KEYS)?.get("slurm")))
}

pub fn read(table: Option<Node>) -> Checked<SlurmSettings> {
    let mut settings = SlurmSettings::default();
    let positive = |node: Node| match node.whole::<u32>()? {
        0 => Err(node.must_be("1 or more")),
        number => Ok(Some(number)),
    };
    for node in table.map(Node::entries).transpose()?.unwrap_or_default() {
        let of_key = |text: String| sbatch_option(&text).map_err(|problem| Mistake::new(node.key_span(), problem));
        match node.key {
            "retries" => settings.retries = Some(node.whole::<u16>()?.into()),
            "parallel" => settings.parallel = positive(node)?,
            "jobs" => settings.jobs = positive(node)?,
            "options" => {
                settings.options.extend(node.each(|it| sbatch_option(&it.text()?).map_err(|why| it.mistake(why)))?);
            }
            key => match node.each(Node::word)?.join(",").as_str() {
                "false" if node.as_str().is_none() => {}
                "true" if node.as_str().is_none() => settings.options.push(of_key(key.into())?),
                value => settings.options.push(of_key(format!("{key}={value}"))?),
            },
        }
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(lines: &str) -> crate::Result<SlurmSettings> {
        read_slurm("evarc.toml", format!("[slurm]\n{lines}").as_bytes())
    }

    #[test]
    fn any_key_is_an_option_of_sbatch() {
        let lines = "partition = ['a', 'b']\ntime = '1h 30m'\ncpus_per_task = 4\nexclusive = true\nhold = false\n\
            options = ['--gres gpu:1', '-N 1', '--time=1-12']\nretries = 0";
        let settings = table(lines).unwrap();
        let expected = "--partition=a,b --time=90 --cpus-per-task=4 --exclusive --gres=gpu:1 -N1 --time=1-12";
        assert_eq!((settings.options.join(" "), settings.retries), (expected.into(), Some(0)));
    }

    #[test]
    fn a_time_with_a_unit_becomes_minutes_and_slurms_own_forms_stay() {
        let own = ["90", "10:00", "02:00:00", "UNLIMITED", "infinite"].map(|time| (time, time));
        for (time, passed) in [("61s", "2"), ("1.1h", "66"), ("1.5d", "2160")].into_iter().chain(own) {
            assert_eq!(sbatch_option(&format!("time={time}")), Ok(format!("--time={passed}")));
        }
    }

    #[test]
    fn options_that_would_take_the_jobs_away_are_refused() {
        for lines in ["array = '0-3'", "options = ['--export=NONE']", "options = '-Jmine'"] {
            assert!(table(lines).unwrap_err().to_string().contains("cannot be chosen"), "{lines}");
        }
        assert!(table("parallel = 0").is_err());
    }
}
